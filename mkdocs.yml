site_name: posterity
site_description: Gives a neural network a posterior, fast, and says whether to trust it.
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_source: false
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
nav:
  - Getting started: index.md
  - Three stories:
      - price.md
      - experiments.md
      - laplace.md
  - How do I fit a table?:
      - estimators.md
      - structure.md
      - tables.md
      - command-line.md
  - Can I trust it?:
      - verdict.md
      - comparing.md
  - What does it tell me?:
      - predictions.md
      - decisions.md
      - interpreting.md
      - shipping.md
  - More on Laplace:
      - laplace-stages.md
      - laplax.md
  - How do I build my own model?:
      - priors.md
      - methods.md
      - baselines.md
      - scale.md
  - How well does it work?:
      - benchmarks.md
      - studies/motorcycle.md
      - studies/concrete.md
      - studies/sine.md
      - limits.md
  - Reference:
      - api.md
      - file-format.md
      - architecture.md
