<!-- NCCL_CROSS_NIC=1 -->
<system version="1"><cpu numaid="0" arch="arm64">
<pci busid="0:1:0.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x0100">
<pci busid="0:2:0.0" class="0x060400" vendor="0x1000" device="0xc030" subsystem_vendor="0x1000" subsystem_device="0x1003">
<pci busid="0:3:0.0" class="0x03"><gpu dev="0" sm="86" rank="0"/></pci>
<pci busid="0:4:0.0" class="0x02"><nic><net dev="0" rail="0"/></nic></pci>
<pci busid="0:4:0.1" class="0x02"><nic><net dev="1" rail="1"/></nic></pci>
</pci></pci></cpu></system>
