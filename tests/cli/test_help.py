import re

import pytest

from rulevec.cli.fitting import Fitting
from rulevec.cli.main import COMMANDS, main


@pytest.mark.parametrize("name", [n for n, kind in COMMANDS.items() if issubclass(kind, Fitting)])
def test_help_lists_a_commands_own_flags_and_points_to_the_settings(name, capsys):
    def listed(flag):
        with pytest.raises(SystemExit):
            main([name, flag])
        text = capsys.readouterr().out
        return set(re.findall(r"(?m)^\W (--[a-z-]+)", text)), text

    (own, text), (every, _) = listed("--help"), listed("--help-all")
    assert {"--model", "--preset"} <= own < every
    assert {"--seed", "--embed-steps"} <= every - own
    assert "--help-all" in text
