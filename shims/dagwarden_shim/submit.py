"""Hands HTCondor a node's submit file as it stands now, with the guard's lines before each queue.

    submit.py FOLDER SCOPE RULES NODE FILE
    submit.py FOLDER SCOPE RULES --run CONDOR_SUBMIT [NAME=VALUE ...] -- ARGUMENTS

DAGMan reads the first form's output in place of FILE. NODE and FILE are percent-encoded. Where
DAGMan runs condor_submit, which reads no pipes by name, the second form stands in for that program.
"""

import posix
import sys

OPTIONAL_INCLUDE = b"include ifexist : "
DEEPEST_INCLUDE = 8
QUEUE_WORDS = (b"queue", b"iter", b"itera", b"iterat", b"iterate")


def with_rules(text: bytes, rules: bytes) -> bytes:
    """A `queue` may not sit in an included file, so the user's text cannot simply be included."""
    lines = text.split(b"\n")
    queues = queue_lines(lines)
    for index in reversed(queues):
        lines.insert(index, rules)
    return b"\n".join(lines if queues else [*lines, b"", rules, b""])


def queue_lines(lines: list[bytes]) -> list[int]:
    """Leaves out the word where it is data: in a continued line, an @= value or a list of items."""
    found = []
    statement, first, closer = b"", 0, b""
    for index, line in enumerate(map(bytes.strip, lines)):
        if closer:
            closer = b"" if closer in (line, line[:1]) else closer
            continue
        first = first if statement else index
        statement += line[-1:] if statement and line.startswith(b"#") else line
        if statement.endswith(b"\\") and not statement.startswith(b"#"):
            statement = statement[:-1]
            continue
        name, _, value = statement.replace(b"\t", b" ").partition(b" ")
        if name.lower() in QUEUE_WORDS and not value.lstrip().startswith((b"=", b"@=")):
            found.append(first)
            closer = b")" if value.count(b"(") > value.count(b")") else b""
        elif value.lstrip().startswith(b"@=") and not name.startswith(b"#"):
            closer = b"@" + value.lstrip()[2:].lstrip()
        statement = b""
    return found


def included(path: bytes, macros: dict[bytes, bytes], depth: int = 0) -> bytes:
    """Does `include ifexist` itself: given a missing file, DAGMan 23.9 fails the whole submit."""
    for macro, value in macros.items():
        path = path.replace(macro, value)
    try:
        lines = read(path).split(b"\n") if depth < DEEPEST_INCLUDE else []
    except OSError:
        return b""
    for index, line in enumerate(lines):
        if line.startswith(OPTIONAL_INCLUDE):
            lines[index] = included(line[len(OPTIONAL_INCLUDE) :], macros, depth + 1)
    return b"\n".join(lines)


def guarded_text(folder: bytes, scope: bytes, rules: bytes, node: bytes, file: bytes) -> bytes:
    name = percent_decode(file)
    try:
        text = read(name)
    except OSError as error:
        return b"error : cannot read %s: %s\n" % (name, str(error.strerror).encode())
    if b"submit_file" in text.lower():
        text = b"SUBMIT_FILE = %s\n%s" % (name, text)
    macros = {b"$(DagwardenFolder)": folder, b"$(DagwardenScope)": scope}
    return with_rules(text, included(rules, macros | {b"$(JOB)": percent_decode(node)}))


def percent_decode(word: bytes) -> bytes:
    first, *escaped = word.split(b"%")
    return first + b"".join(bytes([int(part[:2], 16)]) + part[2:] for part in escaped)


def read(path: bytes) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def run_condor_submit(guard: list[bytes], program: bytes, *rest: bytes) -> None:
    import os

    settings, arguments = rest[: rest.index(b"--")], list(rest[rest.index(b"--") + 1 :])
    if arguments and arguments[-1].endswith(b" |") and len(words := arguments[-1].split()) > 5:
        copy = os.memfd_create("submit", 0)
        os.write(copy, guarded_text(*guard, *words[-3:-1]))
        arguments[-1] = b"/proc/self/fd/%d" % copy
        os.environb.update(setting.partition(b"=")[::2] for setting in settings)
    os.execvp(program, [program, *arguments])


def main(arguments: list[str]) -> None:
    words = [word.encode(sys.getfilesystemencoding(), "surrogateescape") for word in arguments]
    if words[3] == b"--run":
        run_condor_submit(words[:3], *words[4:])
    unsent = memoryview(guarded_text(*words))
    try:
        while unsent:
            unsent = unsent[posix.write(1, unsent) :]
    except BrokenPipeError:  # DAGMan stops reading at the first queue line
        pass
    posix._exit(0)


if __name__ == "__main__":
    main(sys.argv[1:])
