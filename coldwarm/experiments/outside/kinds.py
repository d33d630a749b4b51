"""What a path outside the sandbox is, as far as its name and place tell."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from coldwarm.evidence.accesses import Content, within
from coldwarm.launch.outside.contents import content_of

# None of these is ever a cache's entry.
Kind = Literal[
    "own", "installed", "download", "secret", "named", "source", "bookkeeping", "log", "data",
    "settings",
]  # fmt: skip

SYSTEM = (
    "/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/nix", "/proc", "/run", "/sbin",
    "/snap", "/sys", "/usr", "/var/lib", "/var/log", "/var/cache/fontconfig", "/var/cache/ldconfig",
)  # fmt: skip
TEMPORARY = ("/tmp", "/var/tmp", "/var/cache", "/dev/shm")
HOME_INSTALLED = (
    ".cargo", ".conda", ".local/bin", ".local/lib", ".local/share/uv", ".npm", ".nvm", ".pyenv",
    ".rustup", ".m2", ".fonts", ".local/share/fonts",
)  # fmt: skip
HOME_SECRETS = (
    ".aws", ".azure", ".config/gcloud", ".config/gh", ".docker", ".gnupg", ".kube", ".ssh",
)  # fmt: skip
HOME_DOWNLOADS = (".keras", "Downloads", "nltk_data", "scikit_learn_data")
CACHED_DOWNLOADS = ("huggingface", "modelscope", "pip", "pypoetry", "uv", "whisper", "clip")
DOWNLOAD_VARIABLES = (
    "CONDA_PKGS_DIRS", "HF_DATASETS_CACHE", "HF_HOME", "HF_HUB_CACHE", "HF_MODULES_CACHE",
    "HF_XET_CACHE", "HUGGINGFACE_HUB_CACHE", "KERAS_HOME", "MODELSCOPE_CACHE", "NLTK_DATA",
    "PIP_CACHE_DIR", "SENTENCE_TRANSFORMERS_HOME", "TIKTOKEN_CACHE_DIR",
    "TRANSFORMERS_CACHE", "UV_CACHE_DIR",
)  # fmt: skip


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


PACKAGES = _pattern(
    r"/(site-packages|dist-packages|node_modules|conda-meta|\.git|lib(64)?/python\d[^/]*)(/|$)"
    r"|\.(egg|dist)-info(/|$)"
)
PROGRAM_FOLDERS = _pattern(r"/(s?bin|lib(32|64|exec)?|include|share|[\w.]+\.libs)(/|$)")
DOWNLOADS = _pattern(r"/(downloads?|data-gym-cache|(models|datasets)--[^/]+)(/|$)")
SECRET = _pattern(r"(^|[._-])(token|credentials?|secrets?|netrc|id_rsa)($|[._-])|\.(pem|crt)$")
SOURCE = _pattern(
    r"\.(py[ixw]?|ipynb|c|cc|cpp|cxx|cuh?|h|hpp|inc|cl|f|f90|rs|go|jl|js|ts|java|lua|r|rb|sh|md)$"
    r"|^(makefile|dockerfile|cmakelists\.txt)$"
)
GENERATED_SOURCE = _pattern(r"\.(c|cc|cpp|cxx|cuh?|h|hpp|pyx|f|f90|ll|s|d)$")
# These files are neither entries nor anything of the user's.
BOOKKEEPING = _pattern(
    r"(^|/)(locks?|lock_dir|__pycache__)$|(^|/)(locks?|lock_dir)/"
    r"|(\.(lock|lockfile|lck|pid|pyc)|-(wal|shm|journal))$|(^|/)(__init__\.py|CACHEDIR\.TAG)$"
)
LOG = _pattern(r"[._](log|out|err|history)(\.\d+)?$|^log($|[._-])|tfevents")
DATA = _pattern(
    r"\.(safetensors|pth?|ckpt|gguf|ggml|h5|hdf5|keras|onnx|pdparams|pdiparams|msgpack|npy|npz"
    r"|csv|tsv|jsonl|parquet|arrow|tfrecords?|png|jpe?g|gif|svg|pdf|html|wav|mp[34]|flac|[ot]tf)$"
    r"|^((?!compiled|cached)[a-z]+_)?model(-\d+-of-\d+)?\.(bin|pkl)$"
)
DATA_WORDS = _pattern(
    r"(?<![a-z])(weights?|checkpoints?|ckpt|datasets?|tokeni[sz]ers?|vocab|merges|tiktoken"
    r"|font(s|list|config|cache)?)(?![a-z])"
)
SETTINGS = _pattern(
    r"\.(toml|ini|cfg|conf|ya?ml|env|properties)$|^\.[\w.-]*rc$|^\.(env|gitconfig)"
    r"|(^|[._-])(config|settings?|prefs|preferences|options|defaults)(\.(json|txt|xml))?$"
)
COMPILED = _pattern(
    r"(^|/)a\.out$|\.(so(\.\d+)*|o|a|plan|engine|trt|cubin|fatbin|ptx|hsaco|spv|bc|wasm|cwasm|blob"
    r"|neff|vmfb|pt2|aot|nb[ci]|[gp]ch)$"
)
CACHE_WORDS = _pattern(r"cache|compile|kernel|autotun|(?<![a-z])(jit|aot)|jit(?![a-z])")


@dataclass(frozen=True)
class Surroundings:
    """Where a start ran. All paths are absolute, with links resolved."""

    home: str
    cwd: str
    cache_home: str
    own: tuple[str, ...] = ()  # coldwarm's folders, covered places, and the command's outputs
    installed: tuple[str, ...] = ()
    downloads: tuple[str, ...] = ()
    named: tuple[str, ...] = ()  # on the command line
    temporary: tuple[str, ...] = TEMPORARY

    def base(self, path: str) -> str:
        """The nearest folder above `path` that many things share."""
        shared = {self.cache_home, f"{self.home}/.local/share", f"{self.home}/.config"}
        shared |= {f"{self.home}/.local/state", f"{self.home}/.cache", *self.temporary}
        folder = os.path.dirname(path)
        while not (folder in shared or within(self.cwd, folder) or within(self.home, folder)):
            folder = os.path.dirname(folder)
        return folder

    def is_shared(self, folder: str) -> bool:
        return self.base(f"{folder.rstrip('/')}/x") == folder

    def below_base(self, path: str) -> str:
        """The part of the path that its owner chose, with a slash in front."""
        return path[len(self.base(path).rstrip("/")) :]

    def says_cache(self, path: str) -> bool:
        """Whether the path's name or place is that of a cache."""
        return self.in_cache_home(path) or bool(CACHE_WORDS.search(self.below_base(path)))

    def in_cache_home(self, path: str) -> bool:
        return self.base(path) in (self.cache_home, f"{self.home}/.cache")

    def may_be_cache(self, path: str, content: Content) -> bool:
        """Whether a file could be a cache's. Text under a plain name is always the user's data."""
        if self.kind(path):
            return False
        of_a_tool = "/." in self.below_base(path) or self.base(path).startswith(f"{self.home}/.")
        named = COMPILED.search(path) or path.endswith(".bin") or self.says_cache(path)
        return bool(content != "text" or named or of_a_tool)

    def kind(self, path: str) -> Kind | None:
        """Return what the path is known to be, or None if it may be a cache's."""
        name, chosen = os.path.basename(path), self.below_base(path)
        if any(within(path, folder) for folder in self.own):
            return "own"
        if self._is_installed(path):
            return "installed"
        if DOWNLOADS.search(chosen) or any(within(path, folder) for folder in self.downloads):
            return "download"
        if any(within(path, f"{self.home}/{folder}") for folder in HOME_SECRETS):
            return "secret"
        if BOOKKEEPING.search(chosen):
            return "bookkeeping"
        if SOURCE.search(name):
            return "source"
        if COMPILED.search(name):
            return None
        if SECRET.search(name):
            return "secret"
        if LOG.search(name) or re.search(r"/logs?/", chosen):
            return "log"
        if DATA.search(name) or DATA_WORDS.search(chosen):
            return "data"
        if SETTINGS.search(name):
            return "settings"
        if not self.says_cache(path):
            if within(path, f"{self.home}/.config"):
                return "settings"
            if any(within(path, word) and not self.is_shared(word) for word in self.named):
                return "named"
        return None

    def _is_installed(self, path: str) -> bool:
        if PACKAGES.search(path) or any(within(path, folder) for folder in self.installed):
            return True
        base = self.base(path)
        if base in (self.cwd, self.home, *self.temporary) and base != "/":
            if base == self.cwd or self.says_cache(path):
                return False
        elif any(within(path, folder) for folder in SYSTEM) and not within(base, self.home):
            return True
        return not self.says_cache(path) and bool(PROGRAM_FOLDERS.search(self.below_base(path)))


def is_compiler_output(files: Iterable[str]) -> bool:
    """Whether these files hold machine code, and beside it only the sources generated for it."""
    others = [f for f in files if not (GENERATED_SOURCE.search(f) or BOOKKEEPING.search(f))]
    contents = set(map(content_of, others))
    return "code" in contents and contents <= {"code", "blank"}
