"""The `doctor` command."""

from dataclasses import dataclass
from importlib import import_module

from rulevec.cli.flags import Device, Json
from rulevec.cli.output import show_json, tell


@dataclass(frozen=True, kw_only=True)
class Doctor:
    """Check the device, and print what a bug report needs: the paths chosen, and their speed."""

    device: Device = "auto"
    json: Json = False

    def run(self) -> None:
        tell("checking the device; on a GPU this compiles, which can take a minute")
        diagnose = import_module("rulevec.bench.doctor").diagnose  # only now, as it imports torch
        found = diagnose(self.device, seconds=1.0)
        if self.json:
            show_json(found)
            return
        faults = [f"{way}: {cause}" for way, cause in found["faults"].items()]
        error = "failed" if found["check_error"] is None else f"error {found['check_error']:.2g}"
        rate = f"{found['embedding_samples_per_second']:,} samples/s in the embedding stage"
        lines = {
            "rulevec": "{rulevec}, Python {python}, torch {torch}".format(**found),
            "system": found["system"],
            "device": "{device} ({hardware})".format(**found),
            "precision": found["precision"] or "none works",
            "attention": found["attention"] or "none works",
            "CUDA graphs": "yes" if found["graphs"] else "no",
            "blocks": found["blocks"],
            "self-check": "not needed on a CPU"
            if found["device"] == "cpu"
            else f"{error}, in {found['check_seconds']} s",
            "faults": "; ".join(faults) or "none",
            "rate": f"{rate}, on {found['rate_device']}",
        }
        for name, value in lines.items():
            print(f"{name:12} {value}")
