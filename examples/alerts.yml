# Example Prometheus alert rules. They assume a scrape job named "longeron".
groups:
  - name: longeron
    rules:
      - alert: LongeronDown
        expr: up{job="longeron"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: LongeronNotRecording
        expr: longeron_standing_state{state=~"retrying|disk-full|failing"} == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Stream {{ $labels.stream_id }} is not being recorded: {{ $labels.state }}. Run longeron doctor."

      - alert: LongeronStreamHeldUp
        expr: longeron_stream_held_up == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream_id }} waits for a slow reader. Run longeron doctor."

      - alert: LongeronStreamUnsubscribed
        expr: longeron_stream_unsubscribed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream_id }} has no subscriber. Run longeron doctor."

      - alert: LongeronPacketLoss
        expr: rate(longeron_retransmitted_bytes_total[5m]) / rate(longeron_sent_bytes_total[5m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sends more than 1% of its data again."

      - alert: LongeronSyncStalled
        expr: longeron_recording_durable_bytes_total < longeron_recording_position_bytes_total offset 1m
        labels: {severity: critical}
        annotations:
          summary: "Recording {{ $labels.recording_id }} holds data a minute old that is not on disk."

      - alert: LongeronGap
        expr: longeron_archive_recent_gaps > 0
        labels: {severity: critical}
        annotations:
          summary: "Recordings on {{ $labels.instance }} lack, or may lack, data. Run longeron gaps."

      - alert: LongeronStandbyAbsent
        expr: longeron_pair_connected == 0 and longeron_pair_primary == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is without its standby, so nothing is replicated. Run longeron doctor."

      - alert: LongeronPrimaryUnreachable
        expr: longeron_pair_connected == 0 and longeron_pair_primary == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The standby {{ $labels.instance }} is not following a primary. Run longeron doctor."

      - alert: LongeronStandbyBehind
        expr: longeron_pair_lag_seconds > 5 and longeron_pair_connected == 1 and longeron_pair_primary == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The standby of {{ $labels.instance }} is {{ $value | humanizeDuration }} behind."

      - alert: LongeronTwoPrimaries
        expr: longeron_pair_problem{kind="two-primaries"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} and its peer are both primaries. Run longeron doctor."

      # Without the text, whose changes would start the wait anew.
      - alert: LongeronPairProblem
        expr: max without (text) (longeron_pair_problem{kind!="two-primaries"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a problem of the kind {{ $labels.kind }}. Run longeron doctor."

      - alert: LongeronNoLease
        expr: longeron_pair_lease_held == 0 and longeron_pair_primary == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The primary {{ $labels.instance }} lacks etcd's lease, so it confirms nothing as replicated."

      - alert: LongeronCannotFailOver
        expr: longeron_pair_can_fail_over == 0 and longeron_pair_primary == 1 and longeron_pair_connected == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The standby of {{ $labels.instance }} would not take over. Run longeron doctor."

      - alert: LongeronRetentionWaiting
        expr: longeron_retention_waiting == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps data beyond its limits for the standby, and will not for ever."

      - alert: LongeronStandbyOvertaken
        expr: increase(longeron_retention_not_copied_bytes_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Retention on {{ $labels.instance }} has deleted data that the standby never got. Run longeron gaps."

      - alert: LongeronTierHeldUp
        expr: longeron_tier_held_up == 1 or longeron_tier_backlog_still_seconds > 600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not uploading to its tier, so its disk will fill. Run longeron doctor."

      - alert: LongeronTierProblem
        expr: max without (text) (longeron_tier_problem{kind!="upload"}) == 1 or longeron_segments_damaged > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot compress a segment, or delete from its tier. Run longeron doctor."

      - alert: LongeronDiskFilling
        expr: predict_linear(longeron_disk_free_bytes[1h], 4 * 3600) < 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The archive's disk on {{ $labels.instance }} will be full within four hours."

      - alert: LongeronSharedMemoryLow
        expr: longeron_memory_free_bytes / longeron_memory_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} may soon refuse new streams."

      - alert: LongeronErrors
        expr: increase(longeron_driver_errors_total[5m]) > 0 or increase(longeron_archive_errors_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has logged errors. Run longeron errors."
