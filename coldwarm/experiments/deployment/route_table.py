"""The ways to ship compiled work, as one table."""

from dataclasses import dataclass, field
from typing import Literal

Build = Literal["fill", "precompile", "export"]
BUILD_ENV = {"precompile": {"TORCH_CACHING_PRECOMPILE": "1"}}


@dataclass(frozen=True)
class Way:
    name: str
    build: Build | None  # routes with the same build share it
    ships: Literal["documented", "all", "artifact", "nothing"]
    # By framework, the file in worker/routes/recipes; "" for none. Empty: every framework.
    recipes: dict[str, str] = field(default_factory=dict)
    private_api: tuple[str, ...] = ()

    def refusal(self, framework: str) -> str | None:
        if self.recipes and framework not in self.recipes:
            return f"Only {' and '.join(self.recipes)} can take this route."
        return None


WAYS = (
    Way("eager", None, "nothing"),
    Way("folder", "fill", "documented"),
    Way("everything", "fill", "all"),
    Way("bundle", "fill", "artifact", {"torch": "torch_bundle"}),
    Way("precompile", "precompile", "all", {"torch": ""}),
    Way(
        "aot-direct",
        "export",
        "artifact",
        {"torch": "torch_direct"},
        private_api=("torch._C._aoti.AOTIModelPackageLoader", "torch.utils._pytree"),
    ),
    Way("aot", "export", "artifact", {"torch": "torch_package", "jax": "jax_executables"}),
)
