site_name: iaSTAPLE
site_dir: build/site
use_directory_urls: false  # so that the built pages open from disk
theme:
  name: readthedocs
  highlightjs: false  # it would be loaded from the network

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: index.md
  - Tutorials:
      - tutorial.md
      - tutorial-agreement.md
      - tutorial-many-images.md
      - tutorial-tasks.md
  - Guides:
      - dock.md
      - trust.md
  - Reference:
      - command-line.md
      - python.md
      - formats.md
      - results.md
      - method.md
      - accuracy.md
  - Developers:
      - architecture.md
