"""One workflow's broken files stop no other, and show in its own status."""

import os
from pathlib import Path
from urllib.request import urlopen

from dagwarden.config import Settings
from dagwarden.dag.layout import MANIFEST
from dagwarden.pipeline.hooks.runner import HookCall
from tests.integration.test_monitor import open_hole
from tests.support.waiting import wait_until


def test_broken_files_stop_only_their_own_workflow(start_rig):
    rig = start_rig()
    rig.dagwarden("down")
    piped, hung, looped, forgetful = (rig.follow() for _ in range(4))
    edited, sound = rig.follow(hooks=("dagwarden.hooks.webhook",)), rig.follow(failing=0)
    os.mkfifo(piped.log)
    manifest = rig.registry.get(hung.key).guard / MANIFEST
    text = manifest.read_text()
    manifest.unlink()
    os.mkfifo(manifest)  # whoever opens it waits, as on a hung file system
    output = Path(f"{rig.registry.get(looped.key).dag}.dagman.out")
    output.symlink_to(output)
    (rig.registry.folder_of(edited.key) / "edits.json").touch()
    (rig.registry.folder_of(forgetful.key) / "pushed.json").touch()
    (rig.registry.folder_of(forgetful.key) / "record.json").write_text("{")
    (rig.home.dags / "folder.json").mkdir()

    rig.dagwarden("up")
    open_hole(sound)

    template = rig.registry.get(sound.key).guard / "template.sub"
    wait_until(lambda: template.exists() and "hole" in template.read_text())
    notes = ("not a regular file", "does not answer", "symbolic links", "edits.json: Cannot read")
    wait_until(lambda: (said := rig.dagwarden("status")) and all(each in said for each in notes))
    assert "hole" in rig.dagwarden("explain", str(rig.registry.get(sound.key).dag), "hole")
    with urlopen(f"{rig.report().url}/metrics") as reply:
        assert 'pool="hole"' in reply.read().decode()

    piped.log.unlink()
    with manifest.open("w") as writer:  # the file system is back
        manifest.with_suffix(".new").write_text(text)
        manifest.with_suffix(".new").replace(manifest)
        writer.write(text)
    for traffic in (piped, hung):
        traffic.write(5)
        wait_until(lambda traffic=traffic: rig.counts(traffic) == traffic.truth)
        wait_until(lambda traffic=traffic: not rig.dag(traffic).read_error)


def test_a_staged_call_that_cannot_be_read_is_given_up_and_shown(exhibit):
    registration = exhibit.register(1, settings=Settings(hooks=("dagwarden.hooks.webhook",)))
    path = exhibit.registry.folder_of(registration.key) / "calls/0.c1.json"
    path.parent.mkdir()
    path.touch()

    HookCall(exhibit.home, exhibit.client, registration, path).run()

    assert not path.exists()
    assert exhibit.status()["dags"][0]["hooks"][0]["failures"] == 1
