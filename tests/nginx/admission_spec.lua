local Admission = require("sagekeel.admission")

local spec = {}

-- An admission with one slot unless told otherwise, and a clock that ticks at each event.
local function new_pod(limits)
    limits = limits or {}
    local pod = { now = 0, woken = {} }
    local admission = Admission.new({
        max_concurrent_requests = limits.slots or 1,
        max_queue_size = limits.places or 200,
        queue_timeout = 60,
        shed_late = limits.shed_late ~= false,
        priorities = { chat = 10, batch = -10 },
        tenant_header = "x-tenant",
    }, function(ticket) table.insert(pod.woken, ticket) end)
    pod.admission = admission

    -- A ticket that is refused has no state.
    function pod.arrive(ticket)
        ticket = ticket or {}
        ticket.rank = ticket.rank or 0
        ticket.tenant = ticket.tenant or "-"
        pod.now = pod.now + 1
        if admission:take_slot(ticket) then return ticket end
        admission:join(ticket, pod.now)
        if not admission:take_place(ticket, true) then admission:leave(ticket) end
        return ticket
    end

    -- Gives the ticket that was woken last.
    function pod.leave(ticket, outcome)
        pod.now = pod.now + 1
        if ticket.queued_at then admission:record(ticket, outcome or "stayed", pod.now, pod.now) end
        admission:leave(ticket, pod.now)
        return pod.woken[#pod.woken]
    end

    function pod.give_ups(count, rank)
        for _ = 1, count do pod.leave(pod.arrive({ rank = rank }), "gave_up") end
    end

    -- Streams that had to wait end now, at this age.
    function pod.streams_end(count, outcome, age)
        pod.now = pod.now + 1
        local stream = { rank = 0, queued_at = pod.now - age }
        for _ = 1, count do admission:record(stream, outcome, pod.now, pod.now) end
    end

    function pod.first_bytes(count, seconds)
        for _ = 1, count do admission.deadlines:record_first_byte(seconds) end
    end

    function pod.wait_allowed(ticket)
        return admission:time_left(ticket, ticket.queued_at)
    end
    return pod
end

-- The cap and the queue

function spec.ten_run_five_wait_and_the_sixteenth_is_refused()
    local pod = new_pod({ slots = 10, places = 5 })
    local newcomer = { rank = 0, tenant = "-" }
    for _ = 1, 10 do assert(pod.arrive().state == "active") end
    for _ = 1, 5 do
        assert(not pod.admission:would_refuse(newcomer))
        assert(pod.arrive().state == "queued")
    end
    assert(pod.admission:would_refuse(newcomer))
    assert(pod.arrive().state == nil)
end

function spec.a_cap_of_zero_is_no_limit_and_still_counts()
    local pod = new_pod({ slots = 0, places = 0 })
    for _ = 1, 5000 do assert(pod.arrive().state == "active") end
    assert(pod.admission.active == 5000)
end

function spec.a_freed_slot_goes_to_the_waiter_and_not_to_a_newcomer()
    local pod = new_pod()
    local running = pod.arrive()
    local waiter = pod.arrive()
    assert(pod.leave(running) == waiter and waiter.state == "active")
    assert(pod.arrive().state == "queued")
end

function spec.leaving_twice_frees_one_slot()
    local pod = new_pod({ slots = 2 })
    local first = pod.arrive()
    pod.arrive()
    pod.leave(first)
    pod.leave(first)
    assert(pod.admission.active == 1)
end

function spec.any_history_keeps_the_cap_wastes_no_slot_and_is_in_order_if_nobody_gives_up()
    for seed = 1, 200 do
        math.randomseed(seed)
        local slots = math.random(4)
        local places = math.random(0, 8)
        local is_impatient = seed % 2 == 0
        local pod = new_pod({ slots = slots, places = places })
        local present = {}
        for _ = 1, 300 do
            if #present == 0 or math.random() < 0.55 then
                local ticket = pod.arrive()
                assert((ticket.state == nil) == (#present == slots + places), seed)
                if ticket.state then table.insert(present, ticket) end
            else
                local outcome = is_impatient and math.random() < 0.5 and "gave_up"
                pod.leave(table.remove(present, math.random(#present)), outcome)
            end
            local active = 0
            for index, ticket in ipairs(present) do
                if ticket.state == "active" then active = active + 1 end
                assert(is_impatient or (ticket.state == "active") == (index <= slots), seed)
            end
            assert(active == math.min(slots, #present) and active == pod.admission.active, seed)
            assert(pod.admission.places_taken == #present - active, seed)
        end
    end
end

-- Shedding

function spec.a_few_give_ups_leave_the_order_alone()
    local pod = new_pod()
    local running = pod.arrive()
    local oldest = pod.arrive()
    pod.give_ups(3)
    pod.arrive()
    assert(pod.leave(running) == oldest)
end

function spec.the_newest_goes_first_while_waiters_are_giving_up()
    local pod = new_pod()
    local running = pod.arrive()
    pod.arrive()
    pod.give_ups(4)
    local newest = pod.arrive()
    assert(pod.admission:is_shedding(pod.now) and pod.leave(running) == newest)
end

function spec.with_shedding_off_neither_give_ups_nor_declared_time_outs_count()
    local pod = new_pod({ shed_late = false })
    local running = pod.arrive()
    local oldest = pod.arrive({ patience = 1 })
    pod.give_ups(50)
    pod.arrive()
    assert(pod.wait_allowed(oldest) == 60 and pod.leave(running) == oldest)
end

function spec.a_queue_that_forms_after_the_give_ups_is_served_in_order()
    local pod = new_pod()
    local running = pod.arrive()
    pod.give_ups(50)
    local oldest = pod.arrive()
    pod.arrive()
    assert(pod.leave(running) == oldest)
end

function spec.order_comes_back_within_one_queue_once_callers_stop_giving_up()
    local pod = new_pod()
    local running = pod.arrive()
    local oldest = pod.arrive()
    pod.give_ups(100)
    for _ = 1, 150 do pod.arrive() end
    local overtaken = 0
    repeat
        running = pod.leave(running)
        overtaken = overtaken + 1
    until running == oldest
    assert(overtaken > 20 and overtaken < 75, overtaken)
end

local function pod_with_a_waiter()
    local pod = new_pod()
    pod.arrive()
    pod.arrive()
    return pod
end

function spec.streams_that_users_stop_at_random_leave_the_order_alone()
    math.randomseed(1)
    local pod = pod_with_a_waiter()
    for _ = 1, 20000 do
        local wait = 5 + math.random()
        if math.random() < 0.4 then
            pod.streams_end(1, "cut", wait + math.random())
        else
            pod.streams_end(1, "streamed", wait + 1)
        end
        assert(not pod.admission:is_shedding(pod.now))
    end
end

function spec.cuts_at_one_age_that_no_stream_outlives_are_a_time_out_even_if_most_streams_end()
    local pod = pod_with_a_waiter()
    for _ = 1, 30 do
        pod.streams_end(2, "streamed", 9)
        pod.streams_end(1, "cut", 10)
    end
    assert(pod.admission:is_shedding(pod.now))
end

function spec.cuts_at_one_age_are_no_time_out_if_other_streams_outlive_them()
    local pod = pod_with_a_waiter()
    for _ = 1, 30 do
        pod.streams_end(7, "cut", 10)
        assert(not pod.admission:is_shedding(pod.now))
        pod.streams_end(1, "streamed", 10.1)
    end
end

function spec.cuts_at_different_ages_are_no_time_out_even_if_every_stream_is_cut()
    local pod = pod_with_a_waiter()
    for count = 1, 100 do
        pod.streams_end(1, "cut", 10 + 2 * (count % 3))
        assert(not pod.admission:is_shedding(pod.now))
    end
end

-- Declared time-outs

function spec.a_free_slot_is_taken_whatever_was_declared()
    local pod = new_pod()
    pod.first_bytes(100, 30)
    assert(pod.arrive({ patience = 0.001 }).state == "active")
end

function spec.a_declared_wait_ends_when_even_a_quick_answer_would_be_late()
    local pod = new_pod()
    pod.arrive()
    pod.first_bytes(10, 0.25)
    pod.first_bytes(50, 30)
    local left, reason = pod.wait_allowed(pod.arrive({ patience = 4 }))
    assert(left == 3.75 and reason == "deadline")
end

function spec.a_slow_past_takes_at_most_half_of_a_declared_wait_and_is_forgotten()
    local pod = new_pod()
    pod.arrive()
    pod.first_bytes(100, 30)
    local waiter = pod.arrive({ patience = 4 })
    assert(pod.wait_allowed(waiter) == 2)
    pod.first_bytes(16, 0.5)
    assert(pod.wait_allowed(waiter) == 3.5)
end

function spec.a_declared_time_out_never_lengthens_the_wait()
    local pod = new_pod()
    pod.arrive()
    local left, reason = pod.wait_allowed(pod.arrive({ patience = 600 }))
    assert(left == 60 and reason == "queue_timeout")
end

-- Priorities and tenants

function spec.give_ups_at_one_rank_leave_the_others_in_order()
    local pod = new_pod()
    local running = pod.arrive()
    local oldest_chat = pod.arrive({ rank = 10 })
    local newest_chat = pod.arrive({ rank = 10 })
    pod.arrive({ rank = -10 })
    pod.give_ups(10, -10)
    local newest_batch = pod.arrive({ rank = -10 })
    assert(pod.leave(running) == oldest_chat)
    assert(pod.leave(oldest_chat) == newest_chat)
    assert(pod.leave(newest_chat) == newest_batch)
end

function spec.shedding_serves_the_newest_of_the_tenant_with_the_fewest_running()
    local pod = new_pod({ slots = 2 })
    pod.arrive({ tenant = "busy" })
    local running = pod.arrive({ tenant = "busy" })
    pod.arrive({ tenant = "idle" })
    local newest_of_idle = pod.arrive({ tenant = "idle" })
    pod.arrive({ tenant = "busy" })
    pod.give_ups(10)
    assert(pod.leave(running) == newest_of_idle)
end

function spec.tenants_that_are_level_take_turns()
    local pod = new_pod()
    local running = pod.arrive()
    for tenant in ("aaabbc"):gmatch(".") do pod.arrive({ tenant = tenant }) end
    local order = ""
    for _ = 1, 6 do
        running = pod.leave(running)
        order = order .. running.tenant
    end
    assert(order == "abcaba", order)
end

local function count(tickets, state, rank, tenant)
    local found = 0
    for _, ticket in ipairs(tickets) do
        local is_match = ticket.state == state and ticket.tenant == tenant
        if is_match and (not rank or ticket.rank == rank) then found = found + 1 end
    end
    return found
end

local function check_served(served, present)
    local running = count(present, "active", nil, served.tenant) - 1
    for _, other in ipairs(present) do
        if other.state == "queued" then
            assert(other.rank <= served.rank)
            if other.rank == served.rank and other.tenant == served.tenant then
                assert(other.queued_at > served.queued_at)
            elseif other.rank == served.rank then
                assert(count(present, "active", nil, other.tenant) >= running)
            end
        end
    end
end

-- `loser` was displaced by the newcomer, or is the newcomer and was refused.
local function check_lost(loser, present)
    local waiting = count(present, "queued", loser.rank, loser.tenant) + 1
    for _, other in ipairs(present) do
        if other.state == "queued" then
            assert(other.rank >= loser.rank)
            if other.rank == loser.rank then
                assert(count(present, "queued", other.rank, other.tenant) <= waiting)
                assert(other.tenant ~= loser.tenant or other.queued_at < loser.queued_at)
            end
        end
    end
end

local function still_there(tickets)
    local kept = {}
    for _, ticket in ipairs(tickets) do
        if ticket.state == "active" or ticket.state == "queued" then table.insert(kept, ticket) end
    end
    return kept
end

function spec.any_history_follows_the_ranks_and_the_tenants_and_then_forgets_them()
    for seed = 1, 100 do
        math.randomseed(seed)
        local slots = math.random(4)
        local places = math.random(0, 8)
        local pod = new_pod({ slots = slots, places = places })
        local present = {}
        for _ = 1, 300 do
            pod.woken = {}
            if #present == 0 or math.random() < 0.6 then
                local was_full = #present == slots + places
                local ticket = { rank = 10 * math.random(-1, 1), tenant = math.random(4) }
                pod.arrive(ticket)
                table.insert(present, ticket)
                if was_full then check_lost(pod.woken[1] or ticket, present) end
                assert(was_full or (ticket.state and not pod.woken[1]), seed)
            else
                local served = pod.leave(present[math.random(#present)])
                if served then check_served(served, present) end
            end
            present = still_there(present)
            assert(pod.admission.active == math.min(slots, #present), seed)
            assert(#present <= slots + places, seed)
        end
        for _, ticket in ipairs(present) do pod.leave(ticket) end
        assert(next(pod.admission.running) == nil, seed)
        for _, band in pairs(pod.admission.line.bands) do assert(not next(band.tenants), seed) end
    end
end

return spec
