project:
  type: website
  resources: [katex/]

format:
  html:
    theme: default
    css: styles.css
    filters: [api_links.lua]
    toc: true
    grid: { body-width: 950px }
    code-overflow: wrap
    code-summary: Show the code
    html-math-method: { method: katex, url: katex/ }

format-links: false

website:
  page-navigation: true
  search: true
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - text: Start here
        href: index.ipynb
      - section: Use it
        contents: [82_classify.ipynb, 85_decide.ipynb, 83_check_answers.ipynb, 84_hosted.ipynb, 86_scale.ipynb,
          81_cli.ipynb, 89_api.ipynb, 88_formats.ipynb, 02c_limits.ipynb, 96_departures.ipynb]
      - section: Evidential distillation
        contents: [00_entropy.ipynb, 01_metrics.ipynb, 04_task.ipynb, 10_bayespe.ipynb, 11_ensemble.ipynb, 30_dirichlet.ipynb,
          40_heads.ipynb, 41_training.ipynb, 42_lora.ipynb, 42a_lora_body.ipynb, 43_student.ipynb, 43a_lesson.ipynb,
          44_distillation.ipynb, 50_evaluation.ipynb]
      - section: Other teachers and students
        contents: [47_adapter_ensemble.ipynb, 48_laplace.ipynb, 12_array_teacher.ipynb, 42b_encoder_body.ipynb]
      - section: Uncertainty to act on
        contents: [10a_calibration.ipynb, 31_features.ipynb, 32_probe.ipynb, 33_familiarity.ipynb, 60_ood.ipynb,
          52_thresholds.ipynb, 53_conformal.ipynb, 51_comparison.ipynb, 61_plots.ipynb]
      - section: TRUST
        contents: [22_estimators.ipynb, 20_judges.ipynb, 21_local_judges.ipynb, 23_heatmap.ipynb, 25_trust.ipynb, 26_baselines.ipynb,
          45_trust_student.ipynb, 46_trust_distillation.ipynb]
      - section: Reproducing the papers
        contents: [93_reproducing.ipynb, 94a_students_and_teacher.ipynb, 94b_other_data.ipynb, 94c_prompt_choice.ipynb,
          94d_fixed_evidence.ipynb, 94e_inference_time.ipynb, 95a_mixing.ipynb, 95b_difficulty.ipynb, 95c_temperatures.ipynb]
      - section: How they are reproduced
        contents: [93a_pieces.ipynb, 93b_verdicts.ipynb, 93c_classifiers.ipynb, 93d_fine_tuning.ipynb, 93e_preferences.ipynb,
          93f_windows.ipynb, 93g_problems.ipynb, 93h_figures.ipynb]
      - section: Measurements
        contents: [90_results.ipynb, 90a_amazon_results.ipynb, 91_trust_results.ipynb, 92_predictor_results.ipynb,
          70_timing.ipynb, 72_hosted_results.ipynb]
      - section: How speed is measured
        contents: [71_racing.ipynb, 71a_classifying_contests.ipynb, 71b_training_contest.ipynb, 71d_writing_contests.ipynb,
          71c_polygraph.ipynb, 71e_random_models.ipynb, 71f_bench.ipynb]
      - section: Running models fast
        contents: [06a_model.ipynb, 06b_tokens.ipynb, 07a_tree.ipynb, 07b_readout.ipynb, 07b_sparse.ipynb,
          06c_answers.ipynb, 07c_rollouts.ipynb, 07d_writing.ipynb, 08a_local.ipynb, 09_load_model.ipynb, 06d_memory.ipynb,
          08j_processes.ipynb, 73_cluster.ipynb]
      - section: Talking to servers
        contents: [08b_standin.ipynb, 08c_dialects.ipynb, 08d_connection.ipynb, 08e_server.ipynb, 08f_top_lists.ipynb,
          08g_hosted_labels.ipynb, 08h_hosted_writing.ipynb, 08i_hosted_model.ipynb]
      - section: Files and plumbing
        contents: [03a_data.ipynb, 03b_records.ipynb, 03b_tables.ipynb, 03d_outputs.ipynb, 03c_benchmarks.ipynb, 02b_storage.ipynb,
          05_cache.ipynb, 49_loading.ipynb, 42c_card.ipynb, 01a_rules.ipynb, 80a_jobs.ipynb, 80c_distill_job.ipynb, 80_report.ipynb,
          80a_predict_job.ipynb, 24_scores.ipynb, 80b_trust_jobs.ipynb, 80b_trust_outputs.ipynb, 80c_flags.ipynb,
          80d_classify_commands.ipynb, 80e_trust_commands.ipynb, 80f_bench_command.ipynb,
          80_model_options.ipynb, 02a_messages.ipynb]

metadata-files: [nbdev.yml]
