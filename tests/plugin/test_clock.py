"""The frozen, stepping clock, with either library."""

import pytest


@pytest.mark.parametrize("clock", ["time-machine", "freezegun"])
def test_the_clock_stands_steps_and_breaks_nothing(project, monkeypatch, clock):
    project.settings(f"clock = '{clock}'")
    project.tests("""
        import asyncio, datetime, json, os, pathlib, threading, time
        from concurrent.futures import ThreadPoolExecutor
        import freezegun, pydantic
        REPLAY = "REPLAY" in os.environ

        @pytest.fixture
        def agent():
            agent = Agent()
            yield agent
            agent.messages or agent.run()

        def test_starts_at_the_recording_and_steps(agent, agent_replay):
            start = time.time()
            agent.run()
            agent_replay.clock.advance(minutes=2)
            if REPLAY:
                stored = json.loads(pathlib.Path("cassettes/test_agent/test_starts_at_the_recording_and_steps.json").read_text())
                assert start == pytest.approx(datetime.datetime.fromisoformat(stored["recorded_at"]).timestamp(), abs=1e-3)
                assert time.time() - start == pytest.approx(3 * 61 + 120)
                assert ThreadPoolExecutor().submit(time.time).result() == time.time()
            else:
                assert 120 < time.time() - start < 180

        def test_sleeps_move_it(agent):
            async def naps():
                await asyncio.gather(asyncio.sleep(0.02), asyncio.sleep(0.02))
            start = time.time()
            time.sleep(0.01)
            asyncio.run(naps())
            assert not REPLAY or time.time() - start == pytest.approx(0.03, abs=1e-4)

        def test_timeouts(agent):
            async def main():
                async with asyncio.timeout(30):
                    agent.run()
                    await asyncio.sleep(0.01)
                await asyncio.wait_for(asyncio.Event().wait(), 0.02)
            with pytest.raises(TimeoutError):
                asyncio.run(main())
            assert agent.messages

        @pytest.mark.parametrize("wait", ["sleep", "event", "spin"])
        def test_polling(agent, wait):
            deadline = time.time() + 0.2
            while time.time() < deadline:
                {"sleep": time.sleep, "event": threading.Event().wait, "spin": float}[wait](0.01)

        def test_pydantic(agent):
            from datetime import date, datetime
            class Note(pydantic.BaseModel):
                at: datetime = pydantic.Field(default_factory=datetime.now)
                on: date
            assert Note(on="2020-01-02", at="2020-01-02T03:04:05").at.hour == 3
            assert Note(on=date.today()).at.year >= 2026

        @freezegun.freeze_time("2001-02-03")
        def test_own_freeze():
            Agent().run()
            assert datetime.datetime.now() == datetime.datetime(2001, 2, 3)

        def test_own_trip(time_machine):
            if datetime.datetime.__name__ == "datetime":
                time_machine.move_to(1e9, tick=False)
            Agent().run()
            assert time.time() == 1e9 or datetime.datetime.__name__ != "datetime"

        def test_leak(agent):
            agent.system = lambda: [text(f"{RULES}{datetime.datetime.now():%H:%M}" if REPLAY else RULES, True)]
            agent.run()

        def test_unrelated():
            assert abs(time.time() - os.stat(pathlib.Path("now").touch() or "now").st_mtime) < 1
    """)
    project.record().assert_outcomes(passed=11)
    monkeypatch.setenv("REPLAY", "1")
    result = project.replay()
    result.assert_outcomes(passed=10, failed=1)
    assert result.errors == {"test_leak": ["timestamp-leak"]}
    assert result.runs["test_leak"]["findings"][0]["clock_reads"]
