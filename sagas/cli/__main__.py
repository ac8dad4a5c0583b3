"""`python -m sagas.cli`, for a client's configuration that names an interpreter."""

from sagas.cli.main import main

if __name__ == "__main__":
    main(prog_name="sagas")
