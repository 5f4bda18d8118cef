"""The ends of a cut variant, as a study stores them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dlasplit.study.model_files import check_model_file
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.graph.records import Graph

if TYPE_CHECKING:
    from dlasplit_spaces.ends.host import Ends


@dataclass(frozen=True)
class EndFile:
    """The ONNX file of one end, in the study's folder."""

    name: str
    sha256: str

    @classmethod
    def of(cls, path: Path | None) -> "EndFile | None":
        return cls(path.name, sha256(path)) if path else None

    def checked(self, folder: Path) -> Path:
        """Return its path, or raise `InputError` if the file is not as it was."""
        check_model_file(path := folder / self.name, self.sha256)
        return path


@dataclass(frozen=True, kw_only=True)
class StoredEnds:
    """The parts of a model that run on the host, before its engine and after it."""

    before: EndFile | None
    after: EndFile | None

    ms: float
    """The time that both took in ONNX Runtime, on the machine that began the search."""

    samples: str | None = None
    """The file of the samples as the engine gets them, unless those are the model's inputs."""

    def opened(self, folder: Path, engine: Graph, wanted: tuple[str, ...]) -> "Ends":
        """Return the ends, ready to run. The arguments are those of `Ends`."""
        from dlasplit_spaces.ends.host import Ends  # ONNX and its runtime are slow to import

        before, after = (end.checked(folder) if end else None for end in (self.before, self.after))
        return Ends(before, after, engine, wanted)
