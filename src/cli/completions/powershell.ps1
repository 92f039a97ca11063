# Completes batchfit in PowerShell, by asking batchfit itself.

Register-ArgumentCompleter -Native -CommandName batchfit, batchfit.exe -ScriptBlock {
    param($current, $command, $cursor)
    $words = @($command.CommandElements | Select-Object -Skip 1 |
        Where-Object { $_.Extent.EndOffset -lt $cursor } | ForEach-Object { $_.Extent.Text })
    $kind, $lines = & $command.GetCommandName() __complete @words ":$current"

    # With no candidates, PowerShell offers files.
    $completers = [System.Management.Automation.CompletionCompleters]
    if ($kind -eq 'folders') {
        $completers::CompleteFilename($current) | Where-Object ResultType -EQ ProviderContainer
    } elseif ($kind -eq 'command' -and $words[-1] -eq '--') {
        $completers::CompleteCommand($current)
    }
    foreach ($line in $lines) {
        $text, $help = $line -split "`t", 2
        [System.Management.Automation.CompletionResult]::new($text, $text, 'ParameterValue', $help)
    }
}
