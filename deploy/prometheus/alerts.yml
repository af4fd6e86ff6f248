# Alert rules for deltaq. 26 hours suit daily loads and extractors; lower them for faster ones.
#
# A source system may move to another server, so its rules leave out the label `instance`.

groups:
  - name: deltaq
    rules:
      - alert: DeltaqSubscriptionStuck
        expr: max without (instance) (deltaq_pending_age_seconds) > 26 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Records have waited for {{ $labels.subscription }} for {{ $value | humanizeDuration }}"

      - alert: DeltaqRequestFailed
        # A loader that keeps trying reopens its request in between.
        expr: max without (instance) (max_over_time(deltaq_request_failed[5m])) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A request of {{ $labels.subscription }} has failed"

      - alert: DeltaqSubscriptionCutOff
        expr: max without (instance) (deltaq_subscription_cut_off) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subscription }} needs a reset and a new init"

      - alert: DeltaqExtractorFailed
        expr: max without (instance) (deltaq_extractor_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Extractor {{ $labels.extractor }} of {{ $labels.source }} is failing"

      - alert: DeltaqExtractorSilent
        expr: time() - max without (instance) (deltaq_extractor_last_success_timestamp_seconds) > 26 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Extractor {{ $labels.extractor }} of {{ $labels.source }} has not succeeded for {{ $value | humanizeDuration }}"

      - alert: DeltaqSourceLogRetained
        # Keep this well below the free space of the source database.
        expr: max without (instance) (deltaq_extractor_retained_log_bytes) > 10 * 1024 ^ 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The source of {{ $labels.extractor }} keeps {{ $value | humanize1024 }}B of its log for deltaq"

      - alert: DeltaqDiskLow
        # Also while less is free than a quarter of the store, which warns sooner on a large disk.
        expr: deltaq_store_low == 1 or deltaq_store_free_bytes < deltaq_store_used_bytes / 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of space"

      - alert: DeltaqDiskFull
        expr: deltaq_store_full == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses pushes for lack of space"

      - alert: DeltaqDown
        expr: up{job="deltaq"} == 0 or deltaq_ready == 0 or min without (system) (deltaq_system_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or cannot serve a source system"
