"""The entry point of `jaxrj` and of `python -m jaxrj`."""

from jaxrj.cli.interrupts import interruptible


def main() -> None:
    with interruptible():
        from jaxrj.cli.main import app

        app(prog_name="jaxrj")


if __name__ == "__main__":
    main()
