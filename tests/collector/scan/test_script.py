import ast

from collector.probe.options import Options
from collector.scan import script


def is_idle(node):
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def statements(source):
    """Without docstrings, and the `pass` that takes their place."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(getattr(node, "body", None), list):
            node.body = [each for each in node.body if not is_idle(each)]
    return ast.dump(tree)


def test_stripping_changes_no_code():
    for source in script.sources().values():
        assert statements(script.stripped(source)) == statements(source)


def test_what_a_host_is_sent_is_under_a_third_of_the_readable_script():
    assert len(script.probe_script(Options())) * 3 < len(script.readable_script(Options()))
