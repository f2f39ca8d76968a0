site_name: ondelet
strict: true
exclude_docs: "*.py"
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - tables
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            merge_init_into_class: true
            inherited_members: true
            show_signature_annotations: true
nav:
  - index.md
  - Classifiers: [your-images.md, image-files.md, splits.md, scores.md, decisions.md, export.md, models.md, run-format.md]
  - Layers: [layers.md, signals.md, volumes.md, from-kymatio.md, analysis.md]
  - Figures: [results.md, performance.md]
  - reference.md
  - Contributing: [architecture.md, engine.md]
