local Uploads = require("sagekeel.uploads")

local spec = {}

function spec.an_upload_waits_until_another_gives_back_what_it_did_not_need()
    local woken
    local uploads = Uploads.new(100, function(ticket) woken = ticket end)
    local first = {}
    local second = {}
    uploads:reserve(first, 100)
    uploads:reserve(second, 60)
    uploads:release(first, 41)
    assert(woken == nil and second.space_wanted == 60)
    uploads:release(first, 40)
    assert(woken == second and not second.space_wanted)
    assert(second.space == 60 and uploads.used == 100)
end

function spec.bodies_stay_in_memory_only_while_all_of_them_fit_in_32_megabytes()
    local uploads = Uploads.new(2 ^ 30, function() end)
    local kept = 0
    assert(not uploads:fits_in_memory(2 ^ 20 + 1))
    for _ = 1, 100 do
        uploads:reserve({}, 2 ^ 20)
        if uploads:fits_in_memory(2 ^ 20) then kept = kept + 1 end
    end
    assert(kept == 32)
end

function spec.any_history_stays_within_the_space_and_leaves_nobody_waiting_who_fits()
    for seed = 1, 100 do
        math.randomseed(seed)
        local uploads = Uploads.new(100, function() end)
        local present = {}
        for _ = 1, 200 do
            if #present == 0 or math.random() < 0.5 then
                table.insert(present, {})
                uploads:reserve(present[#present], math.random(100))
            else
                uploads:release(table.remove(present, math.random(#present)), 0)
            end
            local used = 0
            for _, ticket in ipairs(present) do
                used = used + (ticket.space or 0)
                assert(ticket.space or uploads.used + ticket.space_wanted > 100, seed)
            end
            assert(used == uploads.used and used <= 100, seed)
        end
    end
end

return spec
