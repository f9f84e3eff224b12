std = "ngx_lua"
max_line_length = 100
include_files = { "nginx/**/*.lua", "tests/**/*.lua", "bench/**/*.lua" }
