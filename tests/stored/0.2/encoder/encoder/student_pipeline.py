from uqlit.students.pipeline import StudentPipeline  # noqa: F401
