"""The models of the page on toolkits. Each reserves a kettle and charges for it in one turn."""

from tests.agents import on_langchain, on_openai_agents, on_pydantic_ai
from tests.agents.scripted import Script

SALE = [
    ("a", "stock_reserve", {"sku": "kettle", "qty": 1}),
    ("b", "payment_capture", {"amount": 180}),
]
pydantic_model = on_pydantic_ai.model_of(Script([SALE]))
langchain_model = on_langchain.Model(messages=iter([]), script=Script([SALE]))
openai_model = on_openai_agents.model_of(Script([SALE]))
