# `make docs` builds the manual as a site. The menu comes from docs/index.md.
site_name: sonopipe
site_dir: build-docs
strict: true
use_directory_urls: false
hooks: [tools/docs/hooks.py]
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy, search.highlight]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
