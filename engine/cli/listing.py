"""`mcstudy list`."""

import argparse
import ast

from mcstudy.errors import printable
from mcstudy.run.config import compose
from mcstudy.study.loading import built_in_studies, load_study
from mcstudy.study.parameters import REQUIRED, Parameter


def main(options: argparse.Namespace) -> None:
    if options.study is None:
        for name, path in built_in_studies().items():
            print(f"{name:20}{(ast.get_docstring(ast.parse(path.read_bytes())) or '').splitlines()[0]}")
        print("\n`mcstudy list NAME` shows a study's methods and parameters; `mcstudy run NAME` runs it.")
        return
    study = load_study(compose(options.study, {}).study)
    lines = [study.docstring or study.name, "", "scenario", *map(_line, study.wiring.scenario.values())]
    for method, parameters in study.wiring.variants.items():
        lines += [f"method {method}", *map(_line, parameters.values())]
    print(printable("\n".join(lines), lines=True))


def _line(parameter: Parameter) -> str:
    default = "required" if parameter.default is REQUIRED else f"default {parameter.default!r}"
    return f"  {parameter.name}: {parameter.in_words} ({default})"
