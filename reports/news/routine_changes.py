"""Separate routine changes from news.

The mail reports a wave's start and end, and a switched setting once.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from db.queries.announcements import Announcement
from db.queries.changes import HostChange
from db.queries.ledger import Key
from reports.audit.routine import Routine, Wave
from reports.ledger.announcing import Announcements

#: These stand for a rule's name in the keys of announcements.
WAVE, SWITCHING = "wave", "switching"
KINDS = (WAVE, SWITCHING)
ANNOUNCED = Announcement(None, "null")


@dataclass
class RoutineNews:
    #: The routine changes, which alone cause no mail.
    changes: list[HostChange] = field(default_factory=list)
    begun_waves: list[Wave] = field(default_factory=list)
    ended_waves: list[Wave] = field(default_factory=list)
    #: The host and the field of each setting that has now changed often enough to be routine.
    now_switched: list[tuple[str, str]] = field(default_factory=list)
    #: The waves under way and the switched settings that the reader knows of after this mail.
    known: set[Key] = field(default_factory=set)


def wave_key(wave: Wave) -> Key:
    return Key("", WAVE, wave.field, aspect=wave.value)


def switching_key(host: str, name: str) -> Key:
    return Key(host, SWITCHING, name)


def separate(
    changes: Iterable[HostChange], routine: Routine, announced: Announcements
) -> tuple[list[HostChange], RoutineNews]:
    """Separate the changes that the mail must report from the routine ones, and return both.

    Routine are the settings that jobs keep switching, and the later steps of a wave: an upgrade, such as to a
    new kernel, that spreads from host to host. A wave's first steps are reported. `announced` has what
    earlier mails reported. The second result also says which waves have begun or ended.
    """
    news, result = [], RoutineNews()
    changes_of_new_waves = defaultdict(list)
    for host_change in changes:
        wave = routine.wave_of(host_change)
        setting = host_change.host, host_change.change.field
        if wave and wave_key(wave) in announced:
            result.changes.append(host_change)
        elif setting in routine.switched and host_change.change.kind == "changed":
            result.changes.append(host_change)
            if switching_key(*setting) not in announced and setting not in result.now_switched:
                result.now_switched.append(setting)
        else:
            news.append(host_change)
            if wave:
                changes_of_new_waves[wave].append(host_change)

    for wave in routine.waves:
        was_announced = wave_key(wave) in announced
        if wave.is_over and was_announced:
            result.ended_waves.append(wave)
        elif not wave.is_over and wave in changes_of_new_waves:
            result.begun_waves.append(wave)
        if not wave.is_over and (was_announced or wave in changes_of_new_waves):
            result.known.add(wave_key(wave))
    result.known.update(switching_key(*setting) for setting in result.now_switched)
    result.known.update(
        key for key in announced if key.rule == SWITCHING and (key.host, key.field) in routine.switched
    )
    return news, result
