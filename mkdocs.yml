site_name: phonepipe
# The built site then also works from a folder, with no server.
use_directory_urls: false
hooks: [scripts/mkdocs_hooks.py]
watch: [pipeline, README.md, CHANGELOG.md]

theme:
  name: readthedocs
  highlightjs: false

nav:
  - Overview: index.md
  - Tutorials:
      - tutorials/vowels.md
      - tutorials/held-out-score.md
      - tutorials/optimizers.md
  - Using models:
      - using-a-model.md
      - alignment.md
      - assessment.md
      - pronunciations.md
      - english-model.md
  - Making models:
      - corpora.md
      - downloads.md
      - training.md
      - features.md
      - optimizers.md
      - scoring.md
      - words.md
      - studies.md
      - scaling.md
  - Reference:
      - glossary.md
      - troubleshooting.md
      - commands.md
      - python.md
      - api.md
      - formats.md
      - changelog.md
  - Background:
      - benchmarks.md
      - findings.md
      - architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: ["scripts/mkdocs_hooks.py:PlainDocstrings"]
            filters: ["!^_"]
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            unwrap_annotated: true
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
