site_name: Plait
site_description: A tensor compiler that runs and trains neural networks, from C++ and Python

# A broken link or anchor, or a page that the navigation lacks, fails the build.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - scripts/site_hooks.py

theme:
  name: material
  font: false # The site asks no other server for anything.
  icon:
    logo: material/dna
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - search.suggest
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: indigo
      toggle: { icon: material/weather-night, name: Dark }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: indigo
      toggle: { icon: material/weather-sunny, name: Light }

extra_css:
  - site.css

markdown_extensions:
  - admonition
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that a forge gives the same pages.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search:
      # `value_and_grad` and `CompileOptions::fast` are also found by their parts.
      separator: '[\s\-_,:!=\[\]()"`/]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false # The stubs describe the native module, so nothing is built.
            extensions: [scripts/stub_overloads.py]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            overloads_only: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Home:
      - index.md
      - install.md
      - glossary.md
      - changelog.md
  - Tutorial:
      - tutorial/README.md
      - tutorial/1-tensors.md
      - tutorial/2-gradients.md
      - tutorial/3-jit.md
      - tutorial/4-onnx.md
      - tutorial/5-training.md
      - tutorial/6-shipping.md
  - Guides:
      - guides/README.md
      - guides/replace-onnx-runtime.md
      - guides/make-it-faster.md
      - guides/image-classifier.md
      - guides/lora.md
      - guides/language-model.md
      - guides/c-library.md
      - guides/write-a-pass.md
      - guides/gpus-and-machines.md
  - Reference:
      - reference/README.md
      - Tensors:
          - Tensors: reference/tensors.md
          - Operations: reference/ops.md
          - Transforms: reference/transforms.md
          - Derivatives: reference/derivatives.md
          - Control flow: reference/control.md
          - Layers: reference/nn.md
          - Tensors in Python: reference/python-tensors.md
          - The array API: reference/array-api.md
          - Accuracy: reference/numbers.md
      - Running models:
          - ONNX models: reference/onnx.md
          - ONNX ops: reference/onnx-ops.md
          - ONNX graphs: reference/onnx-graphs.md
          - The command: reference/cli.md
          - Sessions in Python: reference/python.md
          - State: reference/state.md
          - The fast option: reference/fast.md
          - Quantization: reference/quantization.md
          - GGUF: reference/gguf.md
          - GPUs: reference/gpus.md
          - Several devices: reference/places.md
      - Training:
          - Fine-tuning: reference/training.md
          - Heads and adapters: reference/adapters.md
          - Optimizers: reference/optimizers.md
          - Checkpoints: reference/checkpoints.md
          - Memory: reference/training-memory.md
      - Shipping:
          - Embedding: reference/embedding.md
          - The C API: reference/c-api.md
          - Standalone libraries: reference/standalone.md
          - Exporting to ONNX: reference/to-onnx.md
          - The .plait format: reference/plait-file.md
          - The disk cache: reference/cache.md
          - Environment variables: reference/environment.md
          - Limits: reference/limits.md
      - Extending:
          - Graphs: reference/graphs.md
          - Rewriting: reference/rewriting.md
          - Custom ops: reference/custom-ops.md
  - Python API:
      - python-api/README.md
      - Tensors: python-api/tensors.md
      - Elementwise ops: python-api/elementwise.md
      - Ops along axes: python-api/ops.md
      - Transforms: python-api/transforms.md
      - Layers and optimizers: python-api/nn.md
      - Models and files: python-api/models.md
      - Sessions: python-api/sessions.md
  - Performance:
      - performance/README.md
      - performance/inference.md
      - performance/language-models.md
      - performance/training.md
      - performance/ops.md
      - performance/overheads.md
      - performance/scaling.md
      - performance/larger-machines.md
  - Contributing:
      - contributing/index.md
      - contributing/add-an-op.md
      - contributing/add-a-pass.md
      - contributing/testing.md
      - How it works:
          - Overview: contributing/architecture.md
          - The graph: contributing/graph.md
          - ONNX: contributing/onnx.md
          - Weights and the cache: contributing/weights.md
          - Fusion and CPU kernels: contributing/kernels.md
          - Attention: contributing/attention.md
          - Integer kernels: contributing/integers.md
          - Memory and threads: contributing/memory.md
          - Back ends: contributing/backends.md
          - Porting: contributing/porting.md
