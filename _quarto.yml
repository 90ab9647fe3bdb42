project:
  type: website
  resources: [katex/, guides/assistant.jsonl]

format:
  html:
    theme: { light: default, dark: [default, dark.scss] }
    respect-user-color-scheme: true
    highlight-style: a11y
    css: styles.css
    filters: [api_links.lua]
    include-after-body: search_order.html
    toc: true
    grid: { body-width: 950px }
    code-overflow: scroll
    code-summary: Show the code
    html-math-method: { method: katex, url: /katex/ }

filters: [readme_links.lua]
format-links: false

website:
  page-navigation: true
  search: { limit: 60 }
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - text: Start here
        href: index.ipynb
      - section: Chapters
        expanded: true
        contents:
          - 01_entropy.ipynb
          - 02_bayespe.ipynb
          - 03_prompt_ensemble.ipynb
          - 04_embedding_teacher.ipynb
          - 05_trust_theorem.ipynb
          - 06_trust.ipynb
          - 07_trust_baselines.ipynb
          - 08_checking.ipynb
          - 09_dirichlet.ipynb
          - 10_student_heads.ipynb
          - 11_lora_students.ipynb
          - 12_distillation.ipynb
          - 13_evaluation.ipynb
          - 14_ood.ipynb
          - 15_timing.ipynb
      - section: Guides
        expanded: true
        contents:
          - guides/1_classify.ipynb
          - guides/2_decide.ipynb
          - guides/3_check_answers.ipynb
          - guides/4_hosted.ipynb
          - guides/5_scale.ipynb
          - guides/6_ship.ipynb
      - section: Reference
        contents:
          - reference/api.ipynb
          - reference/cli.ipynb
          - reference/formats.ipynb
          - reference/statuses.ipynb
          - reference/limits.ipynb
          - reference/models.ipynb
          - reference/upgrading.ipynb
          - reference/moved.ipynb
      - section: Measurements
        contents:
          - measurements/embeddings.ipynb
          - measurements/classifiers.ipynb
          - measurements/amazon.ipynb
          - measurements/adapters.ipynb
          - measurements/trust.ipynb
          - measurements/trust_predictor.ipynb
          - measurements/hosted.ipynb
          - measurements/checking.ipynb
          - measurements/grader.ipynb
          - measurements/review.ipynb
          - measurements/sentences.ipynb
          - measurements/speed.ipynb
          - measurements/commands.ipynb
      - section: Papers
        contents:
          - papers/index.ipynb
          - papers/departures.ipynb
          - section: Evidential distillation
            contents:
              - papers/distillation/1_students.ipynb
              - papers/distillation/2_other_data.ipynb
              - papers/distillation/3_prompt_choice.ipynb
              - papers/distillation/4_fixed_evidence.ipynb
              - papers/distillation/5_inference_time.ipynb
          - section: TRUST
            contents:
              - papers/trust/1_mixing.ipynb
              - papers/trust/2_difficulty.ipynb
              - papers/trust/3_temperatures.ipynb
              - papers/trust/4_predictor.ipynb
      - section: Internals
        contents:
          - section: core
            contents:
              - internals/core/arrays.ipynb
              - internals/core/prediction.ipynb
              - internals/core/messages.ipynb
              - internals/core/texts.ipynb
              - internals/core/verdicts.ipynb
              - internals/core/storage.ipynb
              - internals/core/cache.ipynb
              - internals/core/rules.ipynb
              - internals/core/selection.ipynb
              - internals/core/processes.ipynb
              - internals/core/notebook_runner.ipynb
          - section: data
            contents:
              - internals/data/records.ipynb
              - internals/data/tables.ipynb
              - internals/data/writers.ipynb
              - internals/data/datasets.ipynb
              - internals/data/task.ipynb
              - internals/data/cells.ipynb
              - internals/data/replacing.ipynb
              - internals/data/workbooks.ipynb
              - internals/data/sources.ipynb
          - section: models
            contents:
              - internals/models/protocols.ipynb
              - internals/models/answers.ipynb
              - internals/models/loading.ipynb
              - internals/models/cluster.ipynb
              - internals/models/logs.ipynb
              - section: local
                contents:
                  - internals/models/local/loading.ipynb
                  - internals/models/local/encoders.ipynb
                  - internals/models/local/tokens.ipynb
                  - internals/models/local/memory.ipynb
                  - internals/models/local/tree.ipynb
                  - internals/models/local/attention.ipynb
                  - internals/models/local/readout.ipynb
                  - internals/models/local/rollouts.ipynb
                  - internals/models/local/generation.ipynb
                  - internals/models/local/reading.ipynb
                  - internals/models/local/model.ipynb
                  - internals/models/local/beam.ipynb
                  - internals/models/local/adapters.ipynb
                  - internals/models/local/families.ipynb
                  - internals/models/local/states.ipynb
                  - internals/models/local/templates.ipynb
                  - internals/models/local/cpu.ipynb
              - section: hosted
                contents:
                  - internals/models/hosted/schema.ipynb
                  - internals/models/hosted/mock_server.ipynb
                  - internals/models/hosted/dialects.ipynb
                  - internals/models/hosted/connection.ipynb
                  - internals/models/hosted/server.ipynb
                  - internals/models/hosted/top_lists.ipynb
                  - internals/models/hosted/labels.ipynb
                  - internals/models/hosted/generation.ipynb
                  - internals/models/hosted/model.ipynb
                  - internals/models/hosted/endpoint.ipynb
                  - internals/models/hosted/replies.ipynb
                  - internals/models/hosted/thinking.ipynb
          - section: trust
            contents:
              - internals/trust/judges.ipynb
              - internals/trust/local_judges.ipynb
              - internals/trust/values.ipynb
              - internals/trust/rules.ipynb
              - internals/trust/parts.ipynb
              - internals/trust/encoder.ipynb
              - internals/trust/answers.ipynb
              - internals/trust/contradictions.ipynb
              - internals/trust/heatmap.ipynb
              - internals/trust/scores.ipynb
              - internals/trust/fields.ipynb
              - internals/trust/sentences.ipynb
          - section: checking
            contents:
              - internals/checking/words.ipynb
              - internals/checking/grader.ipynb
              - internals/checking/scores.ipynb
              - internals/checking/teacher.ipynb
              - internals/checking/files.ipynb
              - internals/checking/cases.ipynb
              - internals/checking/claims.ipynb
              - internals/checking/context.ipynb
              - internals/checking/sentences.ipynb
              - internals/checking/support.ipynb
              - internals/checking/windows.ipynb
          - section: students
            contents:
              - internals/students/teacher.ipynb
              - internals/students/features.ipynb
              - internals/students/familiarity.ipynb
              - internals/students/body.ipynb
              - internals/students/encoder.ipynb
              - internals/students/training.ipynb
              - internals/students/objective.ipynb
              - internals/students/classifier.ipynb
              - internals/students/card.ipynb
              - internals/students/folder.ipynb
              - internals/students/loading.ipynb
              - internals/students/trust_predictor.ipynb
              - internals/students/trust_distillation.ipynb
              - internals/students/check_distillation.ipynb
              - internals/students/check_head.ipynb
              - internals/students/checker.ipynb
              - internals/students/neighbours.ipynb
              - internals/students/base.ipynb
              - internals/students/adoption.ipynb
              - internals/students/calibration.ipynb
              - internals/students/paired.ipynb
              - internals/students/pooler.ipynb
              - internals/students/keywords.ipynb
              - internals/students/deciding.ipynb
              - internals/students/exported.ipynb
              - internals/students/frozen.ipynb
              - internals/students/graph.ipynb
              - internals/students/graph_edits.ipynb
              - internals/students/kinds.ipynb
              - internals/students/onnx_card.ipynb
              - internals/students/pipeline.ipynb
          - section: teachers
            contents:
              - internals/teachers/base.ipynb
              - internals/teachers/calibration.ipynb
              - internals/teachers/array.ipynb
              - internals/teachers/adapters.ipynb
              - internals/teachers/laplace.ipynb
              - internals/teachers/shares.ipynb
              - internals/teachers/blend.ipynb
              - internals/teachers/embeddings.ipynb
              - internals/teachers/out_of_fold.ipynb
              - internals/teachers/neutral.ipynb
          - section: evaluation
            contents:
              - internals/evaluation/bootstrap.ipynb
              - internals/evaluation/comparison.ipynb
              - internals/evaluation/thresholds.ipynb
              - internals/evaluation/conformal.ipynb
              - internals/evaluation/plots.ipynb
              - internals/evaluation/report.ipynb
              - internals/evaluation/answers.ipynb
              - internals/evaluation/check_report.ipynb
              - internals/evaluation/held_out.ipynb
              - internals/evaluation/advice.ipynb
              - internals/evaluation/findings.ipynb
              - internals/evaluation/page.ipynb
              - internals/evaluation/rounding.ipynb
              - internals/evaluation/check_cards.ipynb
              - internals/evaluation/covering.ipynb
              - internals/evaluation/review.ipynb
              - internals/evaluation/suspects.ipynb
          - section: bench
            contents:
              - internals/bench/timing.ipynb
              - internals/bench/classifying.ipynb
              - internals/bench/training.ipynb
              - internals/bench/sampling.ipynb
              - internals/bench/polygraph.ipynb
              - internals/bench/random_models.ipynb
              - internals/bench/run.ipynb
          - section: papers
            contents:
              - internals/papers/paths.ipynb
              - internals/papers/pieces.ipynb
              - internals/papers/verdicts.ipynb
              - internals/papers/figures.ipynb
              - internals/papers/distillation_study.ipynb
              - internals/papers/fine_tuning.ipynb
              - internals/papers/preferences.ipynb
              - internals/papers/windows.ipynb
              - internals/papers/trust_study.ipynb
          - internals/estimator.ipynb
          - section: commands
            contents:
              - internals/commands/flags.ipynb
              - internals/commands/parsing.ipynb
              - internals/commands/models.ipynb
              - internals/commands/classify_commands.ipynb
              - internals/commands/plan.ipynb
              - internals/commands/distill.ipynb
              - internals/commands/measuring.ipynb
              - internals/commands/predict.ipynb
              - internals/commands/check_commands.ipynb
              - internals/commands/check.ipynb
              - internals/commands/check_outputs.ipynb
              - internals/commands/distill_check.ipynb
              - internals/commands/trust_commands.ipynb
              - internals/commands/trust.ipynb
              - internals/commands/trust_outputs.ipynb
              - internals/commands/bench.ipynb
              - internals/commands/demo.ipynb
              - internals/commands/legacy.ipynb
              - internals/commands/accounting.ipynb
              - internals/commands/calibrate.ipynb
              - internals/commands/duration.ipynb
              - internals/commands/labels.ipynb
              - internals/commands/seen.ipynb
              - internals/commands/splitting.ipynb
              - internals/commands/teaching.ipynb
              - internals/commands/review.ipynb
              - internals/commands/export.ipynb

metadata-files: [nbdev.yml]
