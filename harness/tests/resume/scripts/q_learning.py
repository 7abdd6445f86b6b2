"""Reinforcement learning: acting with no gradients, a replay memory, and a target network."""

import argparse
import copy
import os
import random
from collections import deque

import torch
from torch import nn


class Corridor:
    """A walk to the right end, on which some moves slip."""

    def __init__(self) -> None:
        self.place, self.slips = 0, random.Random(1)

    def observe(self) -> torch.Tensor:
        return torch.eye(5)[self.place]

    def move(self, right: bool) -> float:
        if self.slips.random() < 0.8:
            self.place = max(0, self.place + (1 if right else -1))
        has_arrived = self.place == 5
        self.place %= 5
        return float(has_arrived)


def main(out: str, variants: list, resume: str) -> None:
    torch.manual_seed(0)
    random.seed(0)
    world, memory, start = Corridor(), deque(maxlen=16), 0
    online = nn.Sequential(nn.Linear(5, 16), nn.ReLU(), nn.Linear(16, 2))
    target = copy.deepcopy(online).requires_grad_(False)
    optimizer = torch.optim.Adam(online.parameters(), lr=0.01)
    parts = {"online": online, "target": target, "optimizer": optimizer}
    if resume:
        saved = torch.load(resume, weights_only=False)
        for name, part in parts.items():
            if f"no-{name}" not in variants:
                part.load_state_dict(saved[name])
        world, memory, start = saved["world"], saved["memory"], saved["moves"]
        random.setstate(saved["random"])

    for moves in range(start + 1, 41):
        before = world.observe()
        with torch.no_grad():
            best = int(online(before).argmax())
        action = random.randrange(2) if random.random() < 1 - moves / 50 else best
        reward = world.move(bool(action))
        memory.append((before, torch.tensor([action]), torch.tensor([reward]), world.observe()))
        if moves > 8 and moves % 2 == 0:
            states, actions, rewards, results = map(torch.stack, zip(*random.sample(memory, 4)))
            with torch.no_grad():
                goals = rewards + 0.9 * target(results).amax(1, keepdim=True)
            optimizer.zero_grad()
            nn.functional.huber_loss(online(states).gather(1, actions), goals).backward()
            optimizer.step()
        if moves % 8 == 0:
            target.load_state_dict(online.state_dict())
        if moves % 10 == 0:
            state = {name: part.state_dict() for name, part in parts.items()}
            state.update(world=world, memory=memory, moves=moves, random=random.getstate())
            torch.save(state, f"{out}/unfinished")
            os.replace(f"{out}/unfinished", f"{out}/agent.pt")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("out")
    parser.add_argument("variants", nargs="*")
    parser.add_argument("--resume")
    main(**vars(parser.parse_args()))
