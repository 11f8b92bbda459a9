"""Live configuration: its values, and which version a run gets."""

from msgspec import Struct

LARGEST_STEP_CAP = 200


class AgentConfig(Struct, frozen=True, omit_defaults=True):
    """None leaves what the code says."""

    model: str | None = None
    system_prompt: str | None = None
    temperature: float | None = None
    max_steps: int | None = None


class Config(Struct, omit_defaults=True):
    defaults: AgentConfig = AgentConfig()
    agents: dict[str, AgentConfig] = {}

    def for_agent(self, name: str) -> AgentConfig:
        own = self.agents.get(name, self.defaults)
        pairs = ((getattr(own, field), getattr(self.defaults, field)) for field in own.__struct_fields__)
        return AgentConfig(*(default if value is None else value for value, default in pairs))


class Rollout(Struct, frozen=True, omit_defaults=True):
    """A version's id is its number and a digest, so it names the same values on every cluster."""

    stable: str = ""
    canary: str = ""
    percent: int = 0

    def version_for(self, user_id: str | None) -> str:
        return self.canary if user_id and self.canary and fnv1a(user_id) % 100 < self.percent else self.stable


def fnv1a(text: str) -> int:
    value = 0x811C9DC5
    for byte in text.encode():
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return value


def config_number(version_id: str) -> int | None:
    return int(version_id.partition("-")[0]) if version_id else None
