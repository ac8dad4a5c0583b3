"""The protocol, as pure functions: no I/O, no clock and no randomness.

Theory of operation
-------------------

A *run* is one execution of a plan. Each step of the plan has up to three *operations*: its do, its
undo and its remedy. An operation has one idempotency key, and makes one or more *attempts*. Each
attempt is one call to the provider.

Workers, keepers and people never change a run themselves. They send a command (`commands.py`) to
`decide` (`decide/`), which answers with events (`events.py`). `evolve` (`evolve.py`) applies each
event to the state (`state.py`). The store then commits the events and the new state together,
unless someone else committed first. In that case the run is loaded, and the command decided again.

Each attempt is written down twice before it is made:

- The *intent* says that the call is wanted, and a Celery message is sent for it. An intent with no
  claim has certainly not run, so a lost message can be sent again.
- The *claim* says that one worker is about to call. A claim with no report may have run, so the
  operation is then *in doubt*.

A doubt ends only on evidence: a repeat that is safe with the same key, a probe's answer, the
worker's late report, an undo that is safe either way, or a person's word. `decide/operation.py`
chooses between them. A call may still reach the provider for a while after its attempt ends. Once
that time is over the call is *quiet*. Only then does finding nothing at the provider prove that it
did not land.

A provider may *accept* a call, and answer later. The call stays in doubt until then, and is not
quiet before its `accepts` has passed (`late_answers.py`). A *child* run is such a call.

A *session's* plan grows as its caller asks for steps. A *workflow* is a session whose caller is a
function that workers replay (`decide/workflow.py`). That function is an operation too.

An operation's phases
---------------------

The phase says what the operation is doing. What is known of its effect is kept apart from that, in
`Op.landed`, `Op.doubts` and `Op.dispute`. Every operation begins as `pending`, and returns there
whenever nothing is in flight. `decide` then chooses its next move.

The first table is the engine's own work. The second is what people and late news do, where "any"
means any phase but `running`. Events that leave the phase as it is are not listed.

    from                event               to                  when
    ------------------  ------------------  ------------------  -----------------------------------
    pending             intent              queued              an attempt is due
    pending             probe_intent        probe_queued        it is in doubt, and has a probe
    pending             failed              failed              it was rejected, or has no attempts
    pending             presumed_failed     presumed_failed     in doubt, but its undo is safe
    pending             parked              parked              only a person can go on
    pending             withdrawn           withdrawn           the run no longer wants it
    queued              claimed             running             a worker is about to call
    queued              approval_requested  awaiting_approval   a worker finds it needs approval
    queued              step_missing        pending             the worker lacks its code
    queued              arguments_refused   pending             its arguments are not valid
    queued              read_failed         pending             its `before` function raised
    queued              recalled            pending             a pause or other trouble came first
    queued              parked              parked              its stored values no longer fit
    queued              withdrawn           withdrawn           the run no longer wants it
    awaiting_approval   approval_expired    pending             nobody answered in time
    awaiting_approval   parked              parked              the deadline passed after the wall
    awaiting_approval   withdrawn           withdrawn           the run no longer wants it
    running             reported            landed              the call returned
    running             reported            pending             the call raised
    running             lease_lost          pending             the worker went silent
    running             lease_lost          landed              the same, but an earlier try landed
    running             suspended           pending             a workflow's function waits
    running             replay_failed       pending             this worker's code does not fit it
    running             withdrawn           withdrawn           the run unwinds without it
    probe_queued        probe_claimed       probing             a worker is about to ask
    probe_queued        step_missing        pending             the worker lacks its code
    probe_queued        recalled            pending             the probe is no longer next
    probe_queued        parked              parked              its stored values no longer fit
    probing             probe_answered      landed              the provider has the effect
    probing             probe_answered      pending             any other answer, or none
    presumed_failed     parked              parked              it won't be undone after all
    parked              withdrawn           withdrawn           the run no longer wants it
    withdrawn           intent              queued              an explicit undo has reached it

    from                event               to                  when
    ------------------  ------------------  ------------------  -----------------------------------
    awaiting_approval   approved            pending             it may be called
    awaiting_approval   denied              pending             it will fail
    parked              retried             pending             it gets fresh attempts
    skipped             retried             pending             an explicit undo asks for it again
    parked              skipped             skipped             the run goes on without it
    parked              failed              failed              it is given up, to undo the run
    any                 probe_requested     pending             its probe is to be asked
    any                 resolved            landed              a person found the effect
    any                 resolved            pending             a person found nothing
    any                 resolved            failed              the same, once it counts as failed
    any                 late_report         landed              a silent worker says that it landed
    any                 late_report         pending             or says that it did nothing
    any                 late_report         failed              the same, once it counts as failed
    any                 probe_answered      landed              a silent probe found the effect
    any                 answered            landed              the provider has completed it
    any                 answered            pending             or has rejected it
    any                 answered            failed              the same, once it counts as failed
    parked              child_changed       pending             its child is under way after all
    landed              resolved            parked              a person found that it was lost

`tests/simulation` holds both tables against every transition of its histories, and
`python -m tests.docs.phases` draws the diagram in docs/architecture.md from the first.
"""
