# The meaning of each JSON key. `python -m tests.json_reference` makes docs/reference/json.md from this file.
#
# Each entry is a section of that page:
#   answers   a regular expression for the lines of tests/freeze.py's QUESTIONS that the section describes
#   about     the text above its table
#   keys      each key, with its meaning. A key in capitals stands for all keys that are not listed.
# If a meaning links to another section of the page, then that section describes the objects under the key.

inv ack:
  answers: ^ack
  about: A list of the [findings](#finding) that are acknowledged.

inv advisories:
  answers: ^advisories
  keys:
    advisories: An [exposure](#exposure) for each CVE on each host. CSV has only these
    waived: The [exposures](#exposure) that a waiver covers
    unsupported: Software that is past its end of life. Each has `host`, `product`, `version` and `reason`
    unchecked: Software that could not be checked. Each has `host`, `product`, `version` and `reason`
    unreadable: A line for each file or entry of the advisories that could not be read
    notes: Sentences on the age and the limits of the advisories

inv audit:
  answers: ^audit
  keys:
    findings: The open [findings](#finding). With `--since`, also those that have ended. CSV has only these
    acknowledged: The [findings](#finding) that someone has acknowledged
    waived: The [findings](#finding) that a waiver covers
    fabric: The [findings about switches and cables](#fabric-finding)
    acknowledged_fabric: The [findings about switches and cables](#fabric-finding) that someone has acknowledged
    unchecked: Each [rule that could not be checked](#unchecked-rule) on a host
    rollouts: >-
      The fields on which peers are split. Each has `field`, the name of its `peers`, its `start` and its `stragglers`.
      Its `values` each have `value`, `host_count` and `hosts`
    without_peers: The hosts that have too few peers to be compared
    notes: Sentences on what limits the audit
    expect: With `--pin`, the only key. It has the allowed values of each field, as `expect:` takes them

inv count:
  answers: ^count
  about: A list with a row for each combination of values.
  keys:
    FIELD: The value of each field that you named
    count: The number of devices with these values, or of hosts if no one kind of device is counted
    host_count: The number of hosts
    hosts: Those hosts, as one folded list
    stale: The hosts whose value is only the last known one

inv db check:
  answers: ^db check
  keys:
    problems: A sentence for each problem. It is empty if the archive is sound

inv diff:
  answers: ^diff
  keys:
    a: The first [side](#side). For two sets, a list of them
    b: The second [side](#side). For two sets, a list of them
    hosts: In place of `b`, if one host is compared with many. It has a [side](#side) for each
    changes: The differences, as [changes](#change) from A to B
    findings: The [findings](#finding) that only one side has
    not_compared: The fields that are known on one side only
    differences: For two sets, in place of `changes` and `findings`. It has [what separates them](#difference)
    unread: For two sets, the hosts that have never been read

inv drift:
  answers: ^drift
  keys:
    changes: The [changes](#change)

inv events:
  answers: ^events
  keys:
    events: The [incidents](#incident)
    unchecked: The hosts whose kernel log was not read whole. Each has `host` and `reason`

inv explain:
  answers: ^explain
  keys:
    host: The host
    field: The field
    help: What the field means
    formula: How it is calculated, if it comes from other fields
    values: >-
      A row for each device, with `component`, `part`, `value`, the time `read_at`, and `evidence`.
      Each piece of evidence has its `source`, and its raw `text` or the `problem` with reading it

inv history:
  answers: ^history (?!--serial)
  about: For the history of a part, see [Stay](#stay).
  keys:
    hosts: For a group, a range or several names, the only key. It has [one such object](#inv-history) for each host
    host: The host's present name
    former_names: Each name that it had before, with the time of the renaming
    first_seen: When it was first read
    last_seen: When it was last read
    retired_at: When it was retired, if it is
    changes: Its [changes](#change)
    outages: Its [outages](#outage)
    events: Its [incidents](#incident)
    notes: Its [notes](#inv-note)
    arrivals: The [parts that were put in](#arrival)

inv hosts:
  answers: ^hosts
  about: A list with a row for each host.
  keys:
    host: Its name
    status: "`ok`, `retired`, `never_tried`, or [why its last scan failed](../start/troubleshooting.md#a-host-cannot-be-read)"
    detail: The message of that failure
    last_seen: When it was last read
    last_tried: When a scan last tried to read it
    gpu_count: The number of its GPUs
    groups: Its groups, separated by commas
    labels: Its labels, separated by commas
    bmc: The status of its BMC, if one is read
    note: Its latest note
    intervals: With `--since` or `--until`, the [intervals](#interval) in which it met the conditions

inv note:
  answers: ^note
  about: A list with a row for each note.
  keys:
    id: The number that `--remove` takes
    host: The host that it is about, if any
    serial: The part that it is about, if any
    at: When it was written
    text: What it says

inv reliability:
  answers: ^reliability
  keys:
    parts: The [failure rate](#failure-rate) of each type of part. CSV has only these
    availability: The [availability](#availability) of each group of hosts
    repeat_hosts: The hosts with two or more `failures` and `outages` together. Each has those two, `host` and `last_at`
    repeat_parts: >-
      The parts with two or more `failures`, in whichever hosts. Each has that, `type`, `serial`, `host`,
      `component`, `last_at` and `causes`
    by: The field of `--by`
    first_observation: The start of the data that the figures rest on
    last_observation: Its end
    notes: Sentences on what limits the figures

inv rollout:
  answers: ^rollout
  keys:
    rollouts: The [rollouts](#rollout). CSV has a row for each host

inv scan:
  answers: ^(ingest|scan (?!.*--quiet))
  about: "`inv ingest` prints the same."
  keys:
    scan: The number of this run
    stored: The hosts that were read and stored
    failed: A [failure](#failure) for each host that could not be read
    bmcs_failed: The same [failures](#failure), for BMCs
    bmcs_in_part: The BMCs that were read only in part. Each has `host` and `detail`
    fabrics: Each walk of a fabric, with `fabric`, its `failure` if any, whether it is `partial`, and its counts of `switches` and `cables`
    refused: The files that were not taken. Each has `path` and `detail`
    changes: The [changes](#change) that this run brought
    returned: The [parts that were put in](#arrival), and that inv has seen before. Each also has `host`, `events` and `notes`
    renamed: The hosts that seem to have a new name. Each has `old` and `new`

inv scan --quiet:
  answers: ^scan .*--quiet
  about: This is [the mail](../use/news.md). Each list has only what is new since the last quiet scan.
  keys:
    <<: &news
      failed: A [failure](#failure) for each host that is down
      bmcs_failed: The same [failures](#failure), for BMCs
      fabrics_failed: The same [failures](#failure), for walks of fabrics
      findings: The [findings](#finding), with those about advisories
      fabric: The [findings about switches and cables](#fabric-finding)
      to_drain: The hosts that have a critical finding, and still take jobs
      events: The [incidents](#incident) that need someone
      rollouts: The [rollouts](#rollout)
      changes: The [changes](#change)
      routine: The [changes](#change) that are routine, and that the text only counts
      returned: The [parts that were put in](#arrival), and that inv has seen before. Each also has `host`, `events` and `notes`
      unreadable: A line for each file or entry of the advisories that could not be read
    back: The hosts that answer again
    bmcs_back: The hosts whose BMC answers again
    fabrics_back: The fabrics that can be walked again
    cleared: The [findings](#finding) whose fault is gone
    cleared_fabric: The same, for [switches and cables](#fabric-finding)
    closed: The [findings](#finding) that ended without a repair. The text does not have these
    waves: >-
      The routine upgrades that have begun or ended. Each has `field`, `value`, `start`, whether it has `ended`,
      and the hosts that are `done` and `behind`
    switched: The settings that now count as switched by jobs. Each has `host` and `field`
    while_waived: The [changes](#change) that a host had during a waiver that has now ended
    new: The hosts that were read for the first time
    renamed: The hosts that seem to have a new name. Each has `old` and `new`

inv scans:
  answers: ^scans
  about: A list with a row for each run.
  keys:
    scan: Its number
    command: The command that made it
    started_at: When it started
    finished_at: When it finished. It is null if the run never did
    hosts: The number of hosts that it tried
    stored: How many of them were stored
    failed: How many of them failed
    changes: The number of changes that it brought

inv show:
  answers: ^show
  keys:
    host: The host
    observed_at: When it was read
    status: "`ok`, or why its last scan failed"
    TABLE: The host's rows of each [table](tables.md), such as `gpus` or `nics`. [Fields](fields.md) explains their keys
    sections: What the probe tried to read. Each has `section`, `status` and `reason`
    notes: The host's [notes](#inv-note)
    labels: Its labels, by name
    values: >-
      With a FIELD, in place of the tables. Each has `field`, `component`, `part` and `value`.
      If the value is only the last known one, `last_read` says from when
    environment: With `--env`, the variables that were applied
    visible: With `--env`, the GPUs that each runtime would see. Each has `ordinal`, `pci_address`, `partition` and `uuid`
    openmp_default: With `--env`, the ordinal of OpenMP's default device. It is null if that names no GPU
    warnings: With `--env`, sentences on variables that disagree

inv status:
  answers: ^status
  about: Findings and failures are all that stand now. Incidents are those of the last 7 days, and changes those of the last day.
  keys:
    <<: *news
    acknowledged: The [findings](#finding) that someone has acknowledged
    acknowledged_fabric: The same, for [switches and cables](#fabric-finding)
    unchecked: Each [rule that could not be checked](#unchecked-rule) on a host
    notes: The [notes](#inv-note) on the hosts
    doubtful_runs: The runs that are dated in the future, or set aside. Each has `scan`, `dated`, `reason` and `advice`

inv topo:
  answers: ^topo
  keys:
    host: The host
    observed_at: When it was read
    gpus: >-
      Each has `name`, `pci_address`, `model`, `partitions`, `hive_id`, `numa_node` and `cpus`.
      `nics` names its nearest NICs, and `nics_through` says what joins it to them
    links: The paths between GPUs. Each has `source`, `target`, `type`, `weight`, `count`, and whether it is `direct`
    nics: Each has `name`, `pci_address`, `numa_node` and `ports`
    hives: The PCI addresses of the GPUs in each hive, by the hive's id
    fabrics: Without a host, the [fabrics](#fabric)
    nvlink_domains: Without a host, the NVLink domains. Each has `cluster`, `clique` and `hosts`

Arrival:
  keys:
    subject: The type of part
    component: Where it was put
    id: Its serial, or another id
    ids: Every id that it has or had
    first_seen: When it was first seen there
    earlier: Its earlier stays, on any host

Availability:
  keys:
    group: The value of `--by`
    nights: The nights on which its hosts were tried, added up. A night is a day in UTC
    answered: Those on which they answered
    share: "`answered` divided by `nights`"
    outages: The number of outages that began
    median_outage_days: The median length of an outage

Change:
  keys:
    host: The host. In a diff, that is B
    component: A PCI address, a DIMM slot, a disk, a NUMA node or a CPU agent. It is null for the host itself
    part: Within the component, a firmware block, a port, a partition, or the other end of a link
    field: The field. For a whole device, it is `gpu`, `nic`, `link` and so on
    kind: "`changed`, `added`, `removed`, `replaced` or `moved`. A package or a kernel parameter can be `added` or `removed` too"
    old: The value before, or null if there was none. For `replaced` it is an id, and for `moved` an address
    new: The value after, in the same form
    cause: The field whose change [explains this one](changes.md)
    last_seen_old: When the old value was last seen. A diff does not have this key, nor the next three
    first_seen: When the new value was first seen
    waived: Whether a waiver covers the change
    waiver: That waiver's reason

Difference:
  keys:
    field: The field
    separation: 1 if the two sets have no value in common, and 0 if they have the same mix of values
    a: The values in the first set. Each has `value`, `host_count` and `hosts`
    b: The values in the second set
    cause: The field whose difference explains this one
    rule: If the difference is a finding, its rule
    severity: That finding's severity
    aspect: If the finding is about an incident, the incident's name

Exposure:
  keys:
    host: The host
    product: The software or firmware
    version: The version that the host has
    cve: The id of the vulnerability
    score: Its CVSS score
    bulletin: The vendor's bulletin
    fixed: The version that fixes it
    exposed_since: When the host was first seen to be exposed

Fabric:
  keys:
    name: Its name
    walked_at: When it was last walked
    leaf_count: The number of switches that have an adapter on them
    spine_count: The number of other switches
    adapter_count: The number of adapters
    cable_count: The number of cables
    rails: Each has its `position` and its `leaves`. A leaf has `switch`, `guid`, `uplinks`, `hosts`, and the `rules` of its findings
    missing: The switches that the last whole walk did not list

Fabric finding:
  keys:
    fabric: The fabric
    switch: The switch's name
    guid: Its GUID
    hosts: The hosts that the fault affects
    <<: &verdict
      rule: The [rule](rules.md) that found it
      severity: How serious it is
      value: What was seen. It is null if that is unknown, or not there
      expected: What should have been seen
      detail: Anything else that there is to say
      advice: What to do
      id: Its id in [the ledger](../use/findings.md)
      opened_at: The time of the observation that first showed it
      cleared_at: When it ended. It is null while the finding is open
      ended_by: Why it ended, such as `repair` or `intended`
      reason: If it is acknowledged, the reason that was given. Only then does it have this key and the next three
      acknowledged_at: From when the acknowledgement holds
      until: When the acknowledgement ends. If it is null, that is at the repair
      intended: Whether the change was made on purpose

Failure:
  keys:
    host: The host, or the fabric
    reason: One of [the reasons](../start/troubleshooting.md#a-host-cannot-be-read)
    detail: The message
    drain_reason: In the mail and the status, why the scheduler has drained the host

Failure rate:
  keys:
    type: The type of part. `host` has the failures that are about no one part
    group: The value of `--by`
    part_days: The days for which parts were observed, added up
    failures: The number of critical findings and incidents that began. An Xid and the finding that follows it are one
    replaced: The number of parts that were replaced, whether they had failed or not
    annual_rate: The failures for each part and year
    low: The lower end of its exact 95% Poisson interval
    high: The upper end
    median_repair_days: The median time from a failure to its repair
    worse: Whether the group's interval lies wholly above that of all other groups together

Finding:
  keys:
    host: The host
    field: The field. For a whole device it is `gpu`, `nic` and so on, and the values are counts
    component: The device, if the finding is about just one
    components: All the devices that it is about
    <<: *verdict
    agreeing: For a comparison with peers, how many of them have the expected value and no odd one
    peers: How many of them know the value
    last_known: Whether it rests on the last facts of a host that has stopped answering. It is false for `not-seen` itself
    switch: For a finding about a port, the switch that it is cabled to
    switch_port: The port on that switch
    takes_jobs: Whether [the scheduler](../site/schedulers.md) gives jobs to the host. It is null without a recent node list
    scheduler_state: The host's state in the scheduler
    scheduler_node: The host's name in the scheduler
    side: Only in a diff. It is `a` or `b`, for the side that has the finding
    b_host: Only in a diff. It is the host B of that comparison

Incident:
  keys:
    host: The host
    component: The device
    serial: The serial of the part that was there at that time
    part_replaced: Whether another part has taken its place since
    at: The time of its first line in the log
    last_at: The time of its last line
    kind: Where it comes from, such as `xid`, `pcie` or `memory`
    code: The error's code or name
    count: How often that error came
    severity: "`info`, `warning` or `critical`"
    action: "`none`, `watch`, `reset`, `reboot` or `replace`"
    summary: What happened, in words
    also: The errors that followed from it
    line: The kernel's own line

Interval:
  keys:
    from: The time of the observation that first met the conditions
    to: The time of the first one that no longer did, or of the host's retirement. It is null while the interval lasts
    gaps: The times, within it or at its ends, of which nothing is known. Each has `from` and `to`

Outage:
  keys:
    first_failed: The first attempt that failed
    last_failed: The last attempt that failed
    tries: The number of attempts that failed
    reason: One of [the reasons](../start/troubleshooting.md#a-host-cannot-be-read)
    detail: The message
    back_at: When the host answered again. It is null while the outage lasts

Rollout:
  keys:
    name: Its name
    declared: Whether the inventory declares it. If not, inv noticed it in the history
    set: The new values, by field
    start: Its first day
    due: Its last day
    done: The hosts that have all the new values
    reboot_pending: The hosts that will have them after a reboot
    behind: The hosts that do not have them yet
    rolled_back: The hosts that had them, and have an old value again
    unknown: The hosts whose state is not known
    hosts_a_day: Its pace
    ends_on: The day on which it would end at that pace
    upgraded: >-
      Only in `inv rollout`. How the upgraded hosts have fared: `host_days`, `incidents`, `findings`,
      `incidents_per_host_day` and `findings_per_host_day`
    rest: The same, for the other hosts

Side:
  keys:
    host: The host
    observed_at: The time of the observation that was compared
    verdict: "Only under `hosts`: `same`, `different` or `unread`"

Stay:
  answers: ^history --serial
  about: "`inv history SERIAL` prints a list with a row for each time that the part spent in one place."
  keys:
    host: The host
    component: The place in that host
    subject: The type of part
    description: Its model and id
    first_seen: When it was first seen there
    last_seen: When it was last seen there
    current: Whether it is still there
    timeline: What happened, up to the start of the next stay. Each has `at`, `host`, `component`, `kind` and `text`
    events: Its [incidents](#incident) in that time
    notes: Its [notes](#inv-note) in that time

Unchecked rule:
  keys:
    host: The host
    rule: The rule that could not be checked
    field: The field that is unknown
    reason: Why it is unknown, or what would make it known
