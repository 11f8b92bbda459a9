"""The weather, from Open-Meteo. It needs no key."""

import os
from typing import Any

from orchestrator.agents.builtin.web import fetch_json
from orchestrator.agents.tools import ToolError, tool

# WMO weather codes
_CONDITIONS = {
    "clear sky": (0,),
    "mainly clear": (1,),
    "partly cloudy": (2,),
    "overcast": (3,),
    "fog": (45, 48),
    "drizzle": (51, 53, 55),
    "freezing drizzle": (56, 57),
    "rain": (61, 63),
    "heavy rain": (65,),
    "freezing rain": (66, 67),
    "snow": (71, 73, 77),
    "heavy snow": (75,),
    "rain showers": (80, 81, 82),
    "snow showers": (85, 86),
    "thunderstorm": (95,),
    "thunderstorm with hail": (96, 99),
}
_READINGS = {
    "temperature_2m": "temperature_c",
    "relative_humidity_2m": "humidity_percent",
    "wind_speed_10m": "wind_kmh",
}


@tool(timeout=60, retries=2)
async def weather(city: str) -> dict[str, Any]:
    """Gives the weather in a city right now.

    Args:
        city: Its name. A region or country may follow after a comma, as in "Paris, Texas".
    """
    place = await _locate(city)
    query = {key: place[key] for key in ("latitude", "longitude")} | {"current": ",".join([*_READINGS, "weather_code"])}
    base = os.environ.get("OPEN_METEO_URL") or "https://api.open-meteo.com"
    now = (await fetch_json("Open-Meteo", "GET", f"{base.rstrip('/')}/v1/forecast", params=query))["current"]
    conditions = next((words for words, codes in _CONDITIONS.items() if now.get("weather_code") in codes), "unknown")
    readings = {ours: now[theirs] for theirs, ours in _READINGS.items() if theirs in now}
    return {"place": _label(place), "conditions": conditions, **readings}


async def _locate(city: str) -> dict[str, Any]:
    name, *qualifiers = (part.strip() for part in city.split(","))
    base = os.environ.get("OPEN_METEO_GEOCODING_URL") or "https://geocoding-api.open-meteo.com"
    found = await fetch_json("Open-Meteo", "GET", f"{base.rstrip('/')}/v1/search", params={"name": name, "count": 20})
    places: list[dict[str, Any]] = found.get("results", [])
    for place in places:
        regions = {str(place.get(key)).casefold() for key in ("country", "country_code", "admin1", "admin2")}
        if all(qualifier.casefold() in regions for qualifier in qualifiers if qualifier):
            return place
    others = f" There are: {'; '.join(map(_label, places[:5]))}." if places else ""
    raise ToolError(f"No place is known as {city!r}.{others}")


def _label(place: dict[str, Any]) -> str:
    return ", ".join(dict.fromkeys(place[key] for key in ("name", "admin1", "country") if place.get(key)))
