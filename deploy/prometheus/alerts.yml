# For a scrape job named `tflogs` that reads /metrics of each replica.
groups:
  - name: tflogs
    rules:
      - alert: TflogsDown
        expr: up{job="tflogs"} == 0 or absent(up{job="tflogs"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A tflogs server does not answer.
          description: If it is the only one, logs wait on the runners, and are lost with any runner that is thrown away.

      - alert: TflogsCannotStore
        expr: increase(tflogs_refusals_total{reason=~"disk_full|store_failed"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The server refuses logs: {{ $labels.reason }}."
          description: Free some space with `tflogs prune`, or mend the access to the store. The server's log has the cause.

      - alert: TflogsOverloaded
        expr: increase(tflogs_refusals_total{reason=~"busy|backlog"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The server keeps telling runners to wait: {{ $labels.reason }}."
          description: Give it more CPU, or add a replica.

      - alert: TflogsTokenRefused
        expr: increase(tflogs_refusals_total{reason="unauthorized"}[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Requests keep coming with a missing or wrong token.
          description: If these are runners, their jobs are missing from the rates. Was a token withdrawn too early?

      - alert: TflogsChunksRefused
        expr: increase(tflogs_refusals_total{reason=~"malformed|too_large|conflict"}[1h]) > 5
        labels: {severity: warning}
        annotations:
          summary: "The server refuses what it is sent: {{ $labels.reason }}."
          description: Look for a collector that is newer than the server, a proxy that changes requests, or runners that were cloned with their state folder.

      - alert: TflogsCommitsFailing
        expr: increase(tflogs_enrich_failures_total[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Received logs cannot be committed to the tables.
          description: They are safe in the store, but rates and alerts stand still. The server's log has the cause.

      - alert: TflogsLagging
        expr: tflogs_lag_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The tables are {{ $value | humanizeDuration }} behind."
          description: Unless commits are failing, give the server more CPU, or add a replica.

      - alert: TflogsIndexingStuck
        expr: tflogs_index_failing == 1 or tflogs_index_batches_behind > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: OpenSearch does not keep up with the store.
          description: The dashboards are stale, and nothing is lost. `tflogs index` prints the cause.

      - alert: TflogsDocumentsRejected
        expr: increase(tflogs_index_rejected_documents[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: OpenSearch has rejected documents.
          description: The dashboards lack those rows. Mend the cause in the server's log, then run `tflogs index --rebuild`.

      # A job counts as overdue while it runs, and `reprocess` of a large store takes hours.
      - alert: TflogsUpkeepOverdue
        expr: tflogs_upkeep_overdue_seconds > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A job of upkeep is {{ $value | humanizeDuration }} late."
          description: Queries slow down, or logs outlive their retention. The server's log has the job and the cause.

      # Long enough for a weekend. A fleet that never rests can take an hour.
      - alert: TflogsSilent
        expr: sum(increase(tflogs_chunks_received_total[3d])) == 0 and on () count(tflogs_chunks_received_total offset 3d)
        labels: {severity: warning}
        annotations:
          summary: No log has arrived for three days.
          description: A job never fails because of tflogs, so look for its warnings in the jobs' output.
