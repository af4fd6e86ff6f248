"""The history checker: clients work against real servers while those fail, and a judge then
compares what was pushed with what was delivered.

    events      what the clients write down
    judge       the rules that a history must keep
    producers   stock clients for each kind of push, and `deltaq push`
    consumers   stock clients for deltas and for the state, and `deltaq load`
    route       how a stock client retries, and follows the owner
    relay       the network, which drops replies and doubles calls
    run         all of them together
    faults      what is done to the servers

DELTAQ_KILLS sets the length of a run, and DELTAQ_SEED its random choices. The timing is the
machine's, so no run is exactly like another.
"""
