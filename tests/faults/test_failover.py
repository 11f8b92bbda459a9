import pytest

from tests.faults.sentinel import replicated_redis
from tests.faults.support import assert_flower_sees_a_run, faulty_cluster, ride_out


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_every_role_rides_out_a_sentinel_failover(tmp_path, fault):
    with replicated_redis(tmp_path) as redis, faulty_cluster(tmp_path, redis=redis.url) as cluster:
        flower = cluster.spawn("flower", "--port", "0").wait_ready()

        def fail_over(job):
            redis.catch_up()
            getattr(redis.primary.process, fault)()
            redis.wait_for_promotion()

        ride_out(cluster, fail_over)
        assert_flower_sees_a_run(cluster, flower)
