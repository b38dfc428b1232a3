version: 2
updates:
  - package-ecosystem: github-actions
    directory: /
    schedule:
      interval: monthly
    # A compromised release is usually withdrawn within days.
    cooldown:
      default-days: 7
