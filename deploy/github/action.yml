name: Set up tflogs
description: Installs the tflogs collector, so that later steps can start with `tflogs run --`.
inputs:
  server:
    description: The URL of the tflogs server.
    required: true
  token:
    description: The token for sending logs, from a secret.
    required: true
  python:
    description: Python 3.11 or later, to install the collector with.
    default: python3
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/setup.sh"'
      env:
        SERVER: ${{ inputs.server }}
        TOKEN: ${{ inputs.token }}
        PYTHON: ${{ inputs.python }}
