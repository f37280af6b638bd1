site_name: robml
strict: true
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_source: false
nav:
  - Home: index.md
  - Start:
      - tutorial.md
      - jobs.md
      - choosing.md
      - from-metric-learn.md
  - Use:
      - own-data.md
      - models.md
      - linkage.md
      - guarantees.md
      - running.md
      - config.md
      - api.md
      - upgrading.md
  - Methods and results:
      - learners.md
      - bounds.md
      - proofs.md
      - reproduction.md
      - performance.md
  - reference.md
  - Develop:
      - architecture.md
      - CONTRIBUTING.md
      - data/README.md
