"""Build the package from settings.ini."""

from configparser import ConfigParser

from setuptools import find_namespace_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]

setup(
    author=settings["author"],
    license_expression=settings["license"],
    keywords=settings["keywords"].split(),
    packages=find_namespace_packages(
        include=["uqlit", "uqlit.*"], exclude=["*.__pycache__"]
    ),
    package_data={"uqlit": ["py.typed", "sample/*.csv", "sample/*.npz"]},
    install_requires=settings["requirements"].split(),
    extras_require={
        extra: settings[f"{extra}_requirements"].split()
        for extra in ("onnx", "ray", "dev")
    },
    entry_points={
        "console_scripts": settings["console_scripts"].split(),
        "nbdev": ["uqlit = uqlit._modidx:d"],
    },
)
