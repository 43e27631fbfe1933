"""Push-T for the studies beside this file: gym-pusht's own worlds, stepped many at once, and the policy's features."""

from collections import deque
from itertools import repeat
from typing import Any

import cv2
import gymnasium as gym
import numpy as np
import pygame
from gym_pusht.envs import PushTEnv
from gym_pusht.envs.pymunk_override import DrawOptions
from pymunk._chipmunk_cffi import ffi
from pymunk._chipmunk_cffi import lib as chipmunk

# The T in its own frame: its outline, and the bar and stem that make it up, as (low corner, high corner).
OUTLINE = np.array([(-60, 0), (60, 0), (60, 30), (15, 30), (15, 120), (-15, 120), (-15, 30), (-60, 30)], float)
BOXES = np.array([[(-60, 0), (60, 30)], [(-15, 30), (15, 120)]], float)
AREA = np.diff(BOXES, axis=1).prod(axis=2).sum()
SUBSTEPS = 10


def features(windows: np.ndarray) -> np.ndarray:
    """Positions, the block's angle on the circle, the agent's last move, and its offset from the block."""
    before, now = windows[:, -2], windows[:, -1]
    agent, block, angle = now[:, :2], now[:, 2:4], now[:, 4:]
    return np.hstack([agent, block, np.cos(angle), np.sin(angle), agent - before[:, :2], agent - block])


class PushT(PushTEnv):
    def __init__(self, obs_type: str = "state", render_mode: str = "rgb_array") -> None:
        if obs_type not in ("state", "pixels_agent_pos"):
            raise TypeError(f"obs_type is state or pixels_agent_pos, not {obs_type!r}")
        super().__init__(obs_type, render_mode, visualization_width=256, visualization_height=256)
        state = ["agent x", "agent y", "block x", "block y", "block angle"]
        self.metadata = PushTEnv.metadata | {
            "episode_seconds": 0.004 if obs_type == "state" else 0.1,
            "state_names": state if obs_type == "state" else state[:2],
            "action_names": ["target x", "target y"],
        }

    def make_batch(self, capacity: int) -> "Batch":
        return Batch(capacity, images=self.obs_type != "state")


class Batch:
    """gym-pusht builds each world, and Chipmunk steps it, so the trajectories are gym-pusht's own.

    Left out is the Python around that: the controller and the coverage are computed for all worlds at once, and
    nothing counts contacts.
    """

    def __init__(self, capacity: int, *, images: bool) -> None:
        self.envs: dict[int, PushTEnv] = {}
        self.camera = Camera() if images else None
        # Chipmunk's own handles of each world's space, agent and block.
        self.spaces, self.agents, self.blocks = np.empty((3, capacity), object)
        self.position, self.velocity = np.zeros((2, capacity, 2))
        self.pose, self.coverage = np.zeros((capacity, 3)), np.zeros(capacity)
        self.rules = PushTEnv()
        self.rules.reset(seed=0)

    def reset(self, slots: np.ndarray, seeds: list[int | None]) -> Any:
        for slot, seed in zip(slots.tolist(), seeds, strict=True):
            env = self.envs[slot] = self.envs.get(slot) or PushTEnv()
            env.reset(seed=seed)
            handler = env.collision_handeler._handler
            handler.postSolveFunc = handler.separateFunc  # Chipmunk's default, which does nothing
            self.spaces[slot], self.agents[slot], self.blocks[slot] = env.space._space, env.agent._body, env.block._body
            self.position[slot], self.velocity[slot] = env.agent.position, env.agent.velocity
        self.pose[slots] = np.nan
        return self._observe(slots)

    def step(self, slots: np.ndarray, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
        # Nothing pushes the agent back, so its path is known before the physics runs.
        rules, position, velocity = self.rules, self.position[slots], self.velocity[slots]
        velocities = np.empty((len(slots), SUBSTEPS, 2))
        for substep in range(SUBSTEPS):
            velocity = velocity + (rules.k_p * (actions - position) - rules.k_v * velocity) * rules.dt
            position = position + velocity * rules.dt
            velocities[:, substep] = velocity
        self.position[slots], self.velocity[slots] = position, velocity

        agents, spaces = self.agents[slots].repeat(SUBSTEPS).tolist(), self.spaces[slots].repeat(SUBSTEPS).tolist()
        steering = map(chipmunk.cpBodySetVelocity, agents, ffi.from_buffer("cpVect[]", velocities))
        stepping = map(chipmunk.cpSpaceStep, spaces, repeat(rules.dt))
        deque(zip(steering, stepping, strict=True), maxlen=0)  # alternates the two calls, with no Python in between

        observations = self._observe(slots)
        covered = self.coverage[slots]
        rewards = (covered / rules.success_threshold).clip(0, 1)
        return observations, rewards, covered > rules.success_threshold, np.zeros(len(slots), bool)

    def _observe(self, slots: np.ndarray) -> Any:
        blocks = self.blocks[slots].tolist()
        places = [(place.x, place.y) for place in map(chipmunk.cpBodyGetPosition, blocks)]
        pose = np.column_stack([places, list(map(chipmunk.cpBodyGetAngle, blocks))])
        moved = (pose != self.pose[slots]).any(axis=1)
        self.pose[slots], self.coverage[slots[moved]] = pose, coverage(pose[moved], self.rules.goal_pose)
        if self.camera:
            pixels = np.array([self.camera.picture(self.envs[slot]) for slot in slots.tolist()])
            return {"pixels": pixels, "agent_pos": self.position[slots]}
        return np.hstack([self.position[slots], pose[:, :2], pose[:, 2:] % (2 * np.pi)])


def coverage(poses: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """The share of the goal that a block covers, for each row of (x, y, angle).

    In the goal's frame the goal is two upright boxes. Clamping an outline into a box leaves the outline of their
    overlap, provided that it has a point wherever it crosses the line of one of the box's sides.
    """
    place = (poses[:, 0] - goal[0] + 1j * (poses[:, 1] - goal[1])) * np.exp(-1j * goal[2])
    corners = place[:, None] + np.exp(1j * (poses[:, 2:] - goal[2])) * (OUTLINE @ [1, 1j])
    edges = np.roll(corners, -1, axis=1) - corners
    x, y, dx, dy = corners.real, corners.imag, edges.real, edges.imag
    area = np.zeros(len(poses))
    for (left, bottom), (right, top) in BOXES:
        along = np.zeros((*x.shape, 5))
        with np.errstate(divide="ignore", invalid="ignore"):
            crossings = np.stack([(left - x) / dx, (right - x) / dx, (bottom - y) / dy, (top - y) / dy], axis=-1)
        along[..., 1:] = np.sort(np.fmin(np.fmax(crossings, 0), 1))
        xs = (x[..., None] + along * dx[..., None]).clip(left, right).reshape(len(poses), 5 * len(OUTLINE))
        ys = (y[..., None] + along * dy[..., None]).clip(bottom, top).reshape(xs.shape)
        area += (xs * (np.roll(ys, -1, axis=1) - np.roll(ys, 1, axis=1))).sum(axis=1) / 2
    return area / AREA


class Camera:
    """gym-pusht's 96 x 96 observation, without drawing the goal again or copying the full-size picture."""

    def __init__(self) -> None:
        empty = PushTEnv()
        empty.reset(seed=0)
        empty.space.debug_draw = lambda options: None
        self.background = empty._draw()
        self.screen = pygame.Surface(self.background.get_size())
        self.options, self.size = DrawOptions(self.screen), (empty.observation_width, empty.observation_height)
        self.channels = [shift // 8 for shift in self.screen.get_shifts()[:3]]

    def picture(self, env: PushTEnv) -> np.ndarray:
        self.screen.blit(self.background, (0, 0))
        env.space.debug_draw(self.options)
        pixels = np.frombuffer(self.screen.get_buffer(), np.uint8).reshape(*self.screen.get_size(), 4)
        return cv2.resize(pixels, self.size)[..., self.channels]


gym.register("PushT-v0", "pusht_task:PushT", max_episode_steps=300)
