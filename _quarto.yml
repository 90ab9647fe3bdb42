project:
  type: website
  resources: [katex/]

format:
  html:
    theme: default
    css: styles.css
    toc: true
    code-overflow: wrap
    code-summary: Code for the figure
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
        contents: [82_classify.ipynb, 81_cli.ipynb, 89_api.ipynb]
      - section: Evidential distillation
        contents: [00_entropy.ipynb, 01_metrics.ipynb, 04_task.ipynb, 10_bayespe.ipynb, 11_ensemble.ipynb, 30_dirichlet.ipynb,
          40_heads.ipynb, 41_training.ipynb, 42_lora.ipynb, 43_student.ipynb, 44_distillation.ipynb, 50_evaluation.ipynb]
      - section: Measurements
        contents: [90_results.ipynb, 70_timing.ipynb]
      - section: Running models fast
        contents: [06a_model.ipynb, 06b_tokens.ipynb, 07a_tree.ipynb, 07b_readout.ipynb, 08a_local.ipynb, 09_load_model.ipynb]
      - section: Files and plumbing
        contents: [03a_data.ipynb, 03b_tables.ipynb, 03c_benchmarks.ipynb, 02b_storage.ipynb, 49_loading.ipynb, 80_jobs.ipynb,
          02a_messages.ipynb]

metadata-files: [nbdev.yml]
