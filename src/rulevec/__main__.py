"""The process behind `rulevec` and `python -m rulevec`."""

import gc


def run() -> int:
    # Importing torch makes some 150,000 objects that stay. Searching them for garbage, again and
    # again during the import and once more at the exit, would add two thirds to its time.
    gc.set_threshold(50_000)
    from rulevec.cli.main import main

    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
