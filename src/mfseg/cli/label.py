"""`mfseg label`: MONAI Label's server, with our app."""

import argparse
import shutil
import socket
import sys
from contextlib import redirect_stdout
from importlib import import_module
from importlib.resources import files
from pathlib import Path

from mfseg.bundles import NETWORKS
from mfseg.errors import ALL_DONE, InputError, MfsegError
from mfseg.label.install import check, install

EXAMPLE = "mfseg label scans/ --model mflunet-breast"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    job = parser.add_mutually_exclusive_group(required=True).add_argument
    job("studies", nargs="?", type=Path, metavar="STUDIES", help="a folder of images; the labels go into it")
    job("--install", action="store_true", help="install MONAI Label with pip, and stop")
    job("--write-app", type=Path, metavar="DIR", help="write the app for `monailabel start_server`, and stop")
    add = parser.add_argument
    add(
        "--model",
        help="a run folder, an .onnx file or a name from `mfseg models`; default: carry on, or start with none",
    )
    add("--network", choices=NETWORKS, help=f"to train when there is no model; default: {NETWORKS[0]}")
    add("--classes", metavar="A,B", help="to label when there is no model; default: lesion")
    add("--threads", type=int, metavar="N", help="for training; default: all cores")
    add("--port", type=int, default=8000, metavar="N", help="default: 8000")
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="where to listen; default: this machine only")
    add("--allow-host", metavar="NAME,NAME", help="answer other machines, with no login, under these names of this one")
    add("--allow-origin", metavar="URL,URL", help="answer these web viewers, such as http://localhost:3000")
    add("--constraint", type=Path, metavar="FILE", help="with --install: the versions for pip to keep to")


def run(args: argparse.Namespace) -> int:
    if args.install:
        install(args.constraint)
        print(f"MONAI Label is installed. Next: {EXAMPLE}")
    elif args.write_app:
        _write_app(args.write_app)
    else:
        check()
        _serve(args)
    return ALL_DONE


def _write_app(folder: Path) -> None:
    main, path = (files("mfseg.label") / "app" / "main.py").read_bytes(), folder / "main.py"
    if path.exists() and path.read_bytes() != main:
        raise InputError(path, "it is another app's; choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    path.write_bytes(main)


def _serve(args: argparse.Namespace) -> None:
    from mfseg.label.served import Served
    from mfseg.label.studies import Studies

    # All that can be refused is, before MONAI Label takes its seconds to load.
    _check_address(args.host, args.port, args.allow_host)
    served = Served(studies := Studies(args.studies))
    studies.claim()
    served.begin(args.model, args.network, args.classes)
    # Made anew, since MONAI Label imports from it.
    shutil.rmtree(app := studies.state / "app", ignore_errors=True)
    _write_app(app)
    print(
        f"{len(studies.images())} images, {len(studies.finished())} labelled. Model: {served.model or 'none yet'}.",
        f"Starting; give your viewer http://{args.host}:{args.port}",
        file=sys.stderr,
    )

    from monailabel.main import Main

    # It would announce that any origin is allowed, which our guard makes untrue.
    with redirect_stdout(None):
        import_module("monailabel.app")
    main = Main("WARNING")
    options = main.args_parser().parse_args(["start_server", "--verbose", "WARNING"])
    conf = {key: str(value) for key in ("threads", "allow_host", "allow_origin") if (value := getattr(args, key))}
    vars(options).update(app=str(app), studies=str(studies.root), host=args.host, port=args.port, conf=[*conf.items()])
    main.action_start_server(options)


def _check_address(host: str, port: int, allowed: str | None) -> None:
    from mfseg.label.guard import is_loopback

    if not is_loopback(host) and not allowed:
        raise MfsegError(
            f"on {host}, anyone who can reach this machine could read the images and change the labels, with no login. "
            "If that is safe, add --allow-host with the name or address that viewers will use"
        )
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise MfsegError(f"cannot listen on {host}, port {port} ({error}); choose another with --port") from None
