from dagwarden.job.expressions import Naming
from dagwarden.pipeline.decide.detours import Detours


def test_each_node_avoids_its_own_last_pool_though_files_are_shared(tmp_path):
    detours = Detours(tmp_path, Naming("Site", "Machine"))

    for failed in ({"a": "A", "b": "A"}, {"a": "B", "../x": "B"}, {"c": "A", "d": "B", "b": "B"}):
        until = detours.write(failed, now=1000)

    files = {path.name: path.read_text() for path in tmp_path.rglob("*.sub")}
    pools = {name: text.split('"')[1] for name, text in files.items()}
    assert pools == {"a.sub": "B", "b.sub": "B", "c.sub": "A", "d.sub": "B"}
    assert all(text.endswith(f"time() < {until}\n") for text in files.values())
