site_name: kernridge
strict: true
theme: readthedocs
validation:
  anchors: warn
nav:
  - index.md
  - install.md
  - getting-started.md
  - mathematics.md
  - kernels.md
  - tuning.md
  - intervals.md
  - families.md
  - effects.md
  - outputs.md
  - classification.md
  - plots.md
  - sequential.md
  - maps.md
  - slopes.md
  - solvers.md
  - scale.md
  - clusters.md
  - kernel-pca.md
  - svr.md
  - scikit-learn.md
  - model-files.md
  - serving.md
  - cpp.md
  - api.md
  - benchmarks.md
  - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            # Importing a core that this processor cannot run would end the build.
            allow_inspection: false
            docstring_style: numpy
            heading_level: 3
            inherited_members: true
            show_root_heading: true
            show_source: false
            show_bases: false
            filters: ["!^_", "!_$"]
