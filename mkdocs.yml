site_name: jaxreg
site_description: Regularised regression, graphs and sparse PCA as pure JAX functions
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
extra_css: [tables.css]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]

markdown_extensions:
  - tables
  - toc: {permalink: true, toc_depth: 2}
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            line_length: 80
            members_order: source
            inherited_members: true
            merge_init_into_class: true
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options: {returns_multiple_items: false}

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Which function?: guide.md
  - Examples:
      - examples/clustered_errors.md
      - examples/odds_ratios.md
      - examples/treatment_effect.md
      - examples/spectra.md
      - examples/nested_classifier.md
      - examples/survival.md
      - examples/graph.md
      - examples/simulation.md
      - examples/short_list.md
      - examples/own_loss.md
      - examples/lasso_layer.md
  - Using jaxreg:
      - data.md
      - statuses.md
      - sweeps.md
      - derivatives.md
      - command-line.md
      - migrating.md
  - Methods:
      - methods/least-squares.md
      - methods/lasso.md
      - methods/glm.md
      - methods/inference.md
      - methods/cross-validation.md
      - methods/graphs.md
      - methods/sparse-pca.md
      - methods/short-lists.md
  - Reference:
      - reference/regression.md
      - reference/lasso.md
      - reference/glm.md
      - reference/inference.md
      - reference/graphs.md
      - reference/components.md
      - reference/kernels.md
      - reference/resampling.md
      - reference/statuses.md
      - reference/objectives.md
      - reference/plot.md
      - reference/sklearn.md
  - Evidence:
      - experiments.md
      - performance.md
  - Contributing: architecture.md
