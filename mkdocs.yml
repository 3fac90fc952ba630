# `make docs` builds the manual as a site. The menu comes from docs/index.md.
site_name: sonopipe
site_dir: build-docs
strict: true
use_directory_urls: false
hooks: [tools/docs/hooks.py]
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another site.
extra_css: [site.css]
markdown_extensions:
  - toc: {permalink: true}
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
