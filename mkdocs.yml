site_name: posterity
site_description: Gives a neural network a posterior, fast, and says whether to trust it.
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: "*.txt"
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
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
  - Tables:
      - estimators.md
      - tables.md
      - command-line.md
  - Models:
      - priors.md
      - methods.md
      - baselines.md
      - scale.md
  - Laplace:
      - laplace.md
      - laplace-stages.md
      - laplax.md
  - Results:
      - verdict.md
      - predictions.md
      - comparing.md
      - interpreting.md
  - Evidence:
      - benchmarks.md
      - studies/motorcycle.md
      - studies/concrete.md
      - studies/sine.md
      - limits.md
  - Reference:
      - api.md
      - file-format.md
      - architecture.md
