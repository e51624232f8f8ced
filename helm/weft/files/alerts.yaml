# Each subnet's workers and agents are taken to be one scrape job.
groups:
  - name: weft
    rules:
      - alert: WeftNoMaster
        # The second term keeps a subnet in view when all its workers are gone; the third, when all subnets are.
        expr: |
          max by (namespace, job) (weft_master) == 0
          or (
            max by (namespace, job) (last_over_time(weft_master[1d]))
            unless max by (namespace, job) (weft_master)
          )
          or absent(last_over_time(weft_master[1d]))
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: No Weft worker is the master
          description: >-
            Unless another subnet manager leads, faults are not routed around and new hosts stay down.
            See `weft members` and `weft status`.

      - alert: WeftForeignMaster
        expr: max by (namespace, job) (weft_foreign_master) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Another subnet manager is the master
          description: "`weft status` names it. Stop it, or give Weft the higher priority."

      - alert: WeftStoreUnreachable
        expr: weft_store_reachable == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store"
          description: It can neither lead nor take over. Check etcd's quorum, and the network to it.

      - alert: WeftStoreFailing
        # A store that does not answer at all has the alert above.
        expr: weft_problems{kind="store_unavailable"} > 0 unless ignoring (kind) weft_store_reachable == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "The store of {{ $labels.instance }} is full or failing"
          description: Changes are refused until it takes writes again. `weft health` gives the cause.

      - alert: WeftUnreachableHosts
        # A pause keeps new hosts down on purpose.
        expr: max by (namespace, job) (weft_unreachable_hosts and weft_master == 1 unless weft_paused == 1) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Hosts that cannot be reached: {{ $value }}"
          description: "`weft status` lists them."

      - alert: WeftFlappingLinks
        expr: max by (namespace, job) (weft_flapping_links and weft_master == 1) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Links that flap: {{ $value }}"
          description: Routes avoid them where they can. `weft status` lists them; reseat or replace their cables.

      - alert: WeftFailingCable
        expr: max by (namespace, job) (weft_problems{kind="failing_link"} and ignoring (kind) weft_master == 1) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Cables that are failing: {{ $value }}"
          description: "`weft health` names both ends of each, and says whether routes avoid it. Replace them."

      - alert: WeftCablingDiffers
        expr: |
          max by (namespace, job, kind) (
            weft_problems{kind=~"miscabled|unplanned|missing_host"} and ignoring (kind) weft_master == 1
          ) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Differences of the kind {{ $labels.kind }}: {{ $value }}"
          description: "`weft expected diff` lists them. If they are meant, run `weft expected accept`."

      - alert: WeftCountersStale
        expr: max by (namespace, job) (weft_reading_age_seconds / weft_reading_interval_seconds) > 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The ports' counters have not been read for five intervals
          description: A failing cable would go unseen. See `weft counters` and `weft health`.

      - alert: WeftProblem
        # Drains and pauses are an operator's own doing. The other kinds have alerts above.
        expr: |
          max by (namespace, job, kind) (
            weft_problems{kind!~"drained|paused|store_unavailable|flapping_link|failing_link|miscabled|unplanned|missing_host"}
            and ignoring (kind) weft_master == 1
            or weft_problems{kind=~"configuration|worker"}
          ) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Problems of the kind {{ $labels.kind }}: {{ $value }}"
          description: "`weft health` lists them."
