# Server-side configuration. Atlantis has the collector and `tflogs-atlantis` on its PATH, and TFLOGS_SERVER and
# TFLOGS_TOKEN in its environment. Only `run` steps are told the repository and the pull request.
repos:
  - id: /.*/
    workflow: tflogs
workflows:
  tflogs:
    plan:
      steps:
        - init
        - run:
            command: tflogs-atlantis plan
            output: strip_refreshing
    apply:
      steps:
        - run: tflogs-atlantis apply
