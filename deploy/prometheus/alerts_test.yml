# promtool test rules alerts_test.yml

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an old backlog alerts, also across a change of server, and a young one does not
    interval: 1m
    input_series:
      - {series: 'deltaq_pending_age_seconds{instance="a", subscription="lake"}', values: "97200x3 stale"}
      - {series: 'deltaq_pending_age_seconds{instance="b", subscription="lake"}', values: "_x4 97200x10"}
      - {series: 'deltaq_pending_age_seconds{instance="a", subscription="dwh"}', values: "86400x14"}
    alert_rule_test:
      - {eval_time: 4m, alertname: DeltaqSubscriptionStuck}
      - eval_time: 6m
        alertname: DeltaqSubscriptionStuck
        exp_alerts:
          - exp_labels: {severity: warning, subscription: lake}
            exp_annotations: {summary: Records have waited for lake for 1d 3h 0m 0s}

  - name: a request that fails again and again alerts, and one that is soon repeated does not
    interval: 1m
    input_series:
      - {series: 'deltaq_request_failed{subscription="lake"}', values: "1 0 1 1 0 1 0 1 1 0 1 1"}
      - {series: 'deltaq_request_failed{subscription="dwh"}', values: "1 1 0x9"}
    alert_rule_test:
      - eval_time: 11m
        alertname: DeltaqRequestFailed
        exp_alerts:
          - exp_labels: {severity: warning, subscription: lake}
            exp_annotations: {summary: A request of lake has failed}

  - name: a subscription that is cut off alerts at once
    interval: 1m
    input_series:
      - {series: 'deltaq_subscription_cut_off{subscription="lake"}', values: "0 1"}
    alert_rule_test:
      - {eval_time: 0m, alertname: DeltaqSubscriptionCutOff}
      - eval_time: 1m
        alertname: DeltaqSubscriptionCutOff
        exp_alerts:
          - exp_labels: {severity: critical, subscription: lake}
            exp_annotations: {summary: lake needs a reset and a new init}

  - name: an extractor alerts if it keeps failing, or stops running
    interval: 5m
    input_series:
      - {series: 'deltaq_extractor_failing{source="orders", extractor="erp"}', values: "1x3"}
      - {series: 'deltaq_extractor_failing{source="items", extractor="erp"}', values: "1 0x2"}
      - {series: 'deltaq_extractor_last_success_timestamp_seconds{source="orders", extractor="erp"}', values: "0x330"}
      - {series: 'deltaq_extractor_last_success_timestamp_seconds{source="items", extractor="erp"}', values: "0+300x330"}
    alert_rule_test:
      - eval_time: 10m
        alertname: DeltaqExtractorFailed
        exp_alerts:
          - exp_labels: {severity: warning, source: orders, extractor: erp}
            exp_annotations: {summary: Extractor erp of orders is failing}
      - {eval_time: 25h, alertname: DeltaqExtractorSilent}
      - eval_time: 27h
        alertname: DeltaqExtractorSilent
        exp_alerts:
          - exp_labels: {severity: warning, source: orders, extractor: erp}
            exp_annotations: {summary: Extractor erp of orders has not succeeded for 1d 3h 0m 0s}

  - name: a source that keeps much of its log alerts, and one that soon catches up does not
    interval: 5m
    input_series:
      - {series: 'deltaq_extractor_retained_log_bytes{extractor="erp"}', values: "12884901888x4"}
      - {series: 'deltaq_extractor_retained_log_bytes{extractor="shop"}', values: "12884901888x1 1048576x2"}
    alert_rule_test:
      - {eval_time: 10m, alertname: DeltaqSourceLogRetained}
      - eval_time: 15m
        alertname: DeltaqSourceLogRetained
        exp_alerts:
          - exp_labels: {severity: warning, extractor: erp}
            exp_annotations: {summary: The source of erp keeps 12GiB of its log for deltaq}

  - name: little space alerts before none does
    interval: 1m
    input_series:
      - {series: 'deltaq_store_used_bytes{instance="large"}', values: "900x9"}
      - {series: 'deltaq_store_free_bytes{instance="large"}', values: "200x9"}
      - {series: 'deltaq_store_used_bytes{instance="roomy"}', values: "900x9"}
      - {series: 'deltaq_store_free_bytes{instance="roomy"}', values: "300x9"}
      - {series: 'deltaq_store_low{instance="small"}', values: "1x9"}
      - {series: 'deltaq_store_full{instance="small"}', values: "0x6 1x2"}
    alert_rule_test:
      - eval_time: 6m
        alertname: DeltaqDiskLow
        exp_alerts:
          - exp_labels: {severity: warning, instance: large}
            exp_annotations: {summary: large is running out of space}
          - exp_labels: {severity: warning, instance: small}
            exp_annotations: {summary: small is running out of space}
      - {eval_time: 6m, alertname: DeltaqDiskFull}
      - eval_time: 9m
        alertname: DeltaqDiskFull
        exp_alerts:
          - exp_labels: {severity: critical, instance: small}
            exp_annotations: {summary: small refuses pushes for lack of space}

  - name: a server alerts if it is gone or not ready
    interval: 1m
    input_series:
      - {series: 'up{job="deltaq", instance="gone"}', values: "0x3"}
      - {series: 'deltaq_ready{instance="unready"}', values: "0x3"}
      - {series: 'deltaq_ready{instance="well"}', values: "1x3"}
    alert_rule_test:
      - eval_time: 3m
        alertname: DeltaqDown
        exp_alerts:
          - exp_labels: {severity: critical, job: deltaq, instance: gone}
            exp_annotations: {summary: "gone is down, or cannot serve a source system"}
          - exp_labels: {severity: critical, instance: unready}
            exp_annotations: {summary: "unready is down, or cannot serve a source system"}
