# Server-side configuration. Atlantis has the collector and `tflogs-atlantis` on its PATH, and TFLOGS_SERVER and
# TFLOGS_TOKEN in its environment. The built-in steps do the work; the two before them make Terraform ship its log.
repos:
  - id: /.*/
    workflow: tflogs
workflows:
  tflogs:
    plan:
      steps:
        - run: tflogs-atlantis wrap
        - env:
            name: ATLANTIS_TFLOGS
            command: tflogs-atlantis identity
        - init
        - plan
    apply:
      steps:
        - run: tflogs-atlantis wrap
        - env:
            name: ATLANTIS_TFLOGS
            command: tflogs-atlantis identity
        - apply
