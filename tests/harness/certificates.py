"""An operator's own certificate authority, made with the openssl command."""

import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from .processes import run

_NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]


@dataclass
class Certificate:
    file: Path
    key: Path
    expires: datetime


class Authority:
    def __init__(self, parent: Path, name: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=name, dir=parent))
        self.file, self.key = self.folder / "ca.crt", self.folder / "ca.key"
        run(["openssl", "req", "-x509", *_NEW_KEY, "-subj", f"/CN={name}", "-keyout", self.key,
             "-out", self.file]).expect(0)

    def issue(self, name: str, seconds: int = 86400) -> Certificate:
        """A certificate for 127.0.0.1 that expires after that long, which may be in the past."""
        folder = Path(tempfile.mkdtemp(prefix=name, dir=self.folder))
        expires = datetime.now(timezone.utc).replace(microsecond=0) + timedelta(seconds=seconds)
        (folder / "index").touch()
        (folder / "ca.cnf").write_text("[ca]\ndefault_ca = own\n[own]\ndatabase = index\nserial = serial\n"
                                       "new_certs_dir = .\ndefault_md = sha256\ncopy_extensions = copy\n"
                                       "policy = names\n[names]\ncommonName = supplied\n")
        run(["openssl", "req", "-new", *_NEW_KEY, "-subj", f"/CN={name}", "-keyout", "key", "-out", "request",
             "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder).expect(0)
        run(["openssl", "ca", "-batch", "-config", "ca.cnf", "-rand_serial", "-cert", self.file,
             "-keyfile", self.key, "-startdate", "20200101000000Z", "-enddate", f"{expires:%Y%m%d%H%M%SZ}",
             "-in", "request", "-out", "crt"], cwd=folder).expect(0)
        return Certificate(folder / "crt", folder / "key", expires)

    def options(self, certificate: Certificate) -> list[object]:
        """For a daemon or a command that trusts this authority, and shows that certificate."""
        return ["--tls-ca", self.file, "--tls-cert", certificate.file, "--tls-key", certificate.key]


def concatenate(target: Path, *sources: Path) -> None:
    target.write_bytes(b"".join(source.read_bytes() for source in sources))
